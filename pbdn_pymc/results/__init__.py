"""Judging and explaining a fit, whether an estimator or `pm.sample` made it."""

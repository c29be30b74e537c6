"""The scikit-learn estimators, their inputs and their files."""

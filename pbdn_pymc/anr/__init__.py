"""Adaptive network regularisation: the growth loop."""

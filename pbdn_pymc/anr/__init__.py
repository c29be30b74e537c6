"""Adaptive network regularisation: its declaration, growth loop and kernels."""

"""Compiled variates and conditionals: arrays in and out, no PyMC."""

"""The PyMC declarations."""

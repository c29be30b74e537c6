"""PyMC step methods, and the analysis of a model that decides which of them apply."""

"""Fitted weights and what follows from them, without PyMC."""

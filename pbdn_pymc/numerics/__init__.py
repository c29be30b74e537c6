"""Arithmetic that every method shares."""

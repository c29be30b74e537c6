"""Convergence checks, relabelling, and results for ArviZ."""

"""Treatment effects: the treatment as terms of a fit, its checks, and its propensity."""

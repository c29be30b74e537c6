"""The iSHM's compiled loops, which take and return arrays."""

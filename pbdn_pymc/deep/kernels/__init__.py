"""The joint network's compiled loops, which take and return arrays."""

"""Greedy stacking of iSHM layers, and the criteria that choose the depth."""

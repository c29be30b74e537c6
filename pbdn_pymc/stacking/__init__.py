"""The small network: greedy layers of iSHMs, the choice of depth, and the projection."""

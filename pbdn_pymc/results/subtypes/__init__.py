"""The groups of rows that an iSHM's hyperplanes explain."""

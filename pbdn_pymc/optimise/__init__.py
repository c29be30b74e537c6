"""Point estimates: Adam, MAP, evidence, pruning and projection."""

"""From the user's frames to matrices: the role, encoding and scaling of each column."""

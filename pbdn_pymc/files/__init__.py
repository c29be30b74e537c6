"""The saved format, atomic writes and export."""

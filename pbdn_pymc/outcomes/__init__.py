"""The kinds of outcome. Each is one `Family`, and `registry.py` lists them."""

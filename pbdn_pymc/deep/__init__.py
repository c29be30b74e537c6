"""The joint network: its declaration, its step and its draws."""

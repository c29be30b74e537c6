"""Step methods, MAP and SGD for the declared models."""

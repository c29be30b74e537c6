"""Warnings that point to the user's own line, however deep in the package they arise."""

import os
import warnings

_PACKAGE = os.path.dirname(__file__) + os.sep


def warn(message: str, category: type[Warning]) -> None:
    """Give a warning at the nearest caller outside this package."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))

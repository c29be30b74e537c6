"""Names for our own columns that cannot clash with the user's."""

from collections.abc import Collection


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return the name of one of our columns, with underscores added if the user has it too."""
    while name in taken:
        name += "_"
    return name

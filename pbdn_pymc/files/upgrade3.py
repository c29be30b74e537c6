"""From format 3's document to format 4's. A key that format 4 only adds takes its default."""

from pbdn_pymc.files.upgrade2 import Part


def from_format_3(old: Part) -> Part:
    """Return the format-4 document of a model, which predicts exactly as it did."""
    family, target = old["fit"]["family"], old["fit"]["target"]
    # Format 3 shows an exposure only by its name, or by the usual one of an amount.
    had_one = "exposure" in target["names"] or family.get("usual_exposure", 1.0) != 1.0
    return old | {"fit": old["fit"] | {"target": target | {"has_exposure": bool(had_one)}}}

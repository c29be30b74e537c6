"""Ctrl-C during a fit, after which a PBDN returns as if it had finished."""

import warnings
from pathlib import Path
from typing import Any

from pbdn_pymc.estimators.classifier import InterruptedFitWarning
from pbdn_pymc.estimators.saving import save


def fit_whole(model: Any, X: Any, y: Any, rescue: Path | None = None) -> Any:
    """Return the fitted model, or raise KeyboardInterrupt. Finished layers then go to `rescue`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", InterruptedFitWarning)
            return model.fit(X, y)
    except InterruptedFitWarning:
        if rescue is None:
            raise KeyboardInterrupt from None
    save(model, rescue)
    raise KeyboardInterrupt(
        f"The finished layers are in {rescue}. To go on, repeat the command with --resume {rescue}"
    )


def rescue_path(out: Path) -> Path:
    """Return where an unfinished fit is saved, which is never `out` itself."""
    return out.with_name(f"{out.stem}.unfinished{out.suffix}")

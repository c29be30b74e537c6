"""Neural networks that learn their own size, as a PyMC plugin.

Names load on first use, so that predicting from a saved model imports neither PyMC nor PyTensor.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "ANRClassifier": "estimators.anr",
    "ANRRegressor": "estimators.anr",
    "BernoulliPoisson": "model.distributions",
    "CRTStep": "inference.steps",
    "ChainWarning": "inference.convergence",
    "Gibbs": "inference.steps",
    "InterruptedFitWarning": "estimators.pbdn",
    "PBDNClassifier": "estimators.pbdn",
    "PolyaGammaStep": "inference.steps",
    "Prior": "model.prior",
    "TruncationWarning": "inference.convergence",
    "anr_model": "model.anr",
    "diagnostics": "inference.results",
    "ishm": "model.ishm",
    "ishm_model": "model.ishm",
    "load": "estimators.saving",
    "relabel": "inference.results",
    "save": "estimators.saving",
    "two_spirals": "network.spirals",
}
__all__ = [*_HOMES, "plots"]


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(f"{__name__}.plots")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("ishm", "ishm_model"):
        import_module(f"{__name__}.inference.steps")  # registers Gibbs with pm.sample
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)

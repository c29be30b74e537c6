"""Installs the plugin in PyMC, and hands out the declarations that need it.

`pb.pbdn` and the other declarations come from here, so using one registers our steps.
"""

import copyreg
from collections.abc import Callable
from typing import cast

import pymc as pm
import xarray as xr
from pymc.step_methods import STEP_METHODS

from pbdn_pymc.backend.pymc_internals import review_alarms
from pbdn_pymc.backend.variables import OwnRV
from pbdn_pymc.deep.declaration import pbdn, pbdn_model
from pbdn_pymc.deep.distributions import RawWeightRV
from pbdn_pymc.deep.joint import joint_model
from pbdn_pymc.deep.step import NetworkStep
from pbdn_pymc.ishm import held_rate
from pbdn_pymc.ishm.declaration import ishm, ishm_model
from pbdn_pymc.ishm.distributions import BernoulliPoisson
from pbdn_pymc.ishm.steps import Gibbs
from pbdn_pymc.results.diagnosis import predictions_disagree

__all__ = ["BernoulliPoisson", "ishm", "ishm_model", "joint_model", "pbdn", "pbdn_model"]


def _alarm_stands(failing: set[str], idata: xr.DataTree, model: pm.Model) -> bool:
    if not all(isinstance(model[name].owner.op, OwnRV) for name in failing):
        return True
    return predictions_disagree(idata, model)


def _unpickled(make: Callable[..., OwnRV], arguments: tuple) -> OwnRV:
    return make(*arguments)


def _pickled(op: OwnRV) -> tuple:
    """Name this module in the pickle of a model, so that unpickling it installs the plugin too."""
    make, arguments, *state = cast(tuple, op.__reduce_ex__(2))
    return _unpickled, (make, arguments), *state


# One class stands for Gibbs's whole sweep. Given two, PyMC could put another sampler between them.
STEP_METHODS.extend([Gibbs, NetworkStep])
held_rate.install()
# Units swap places between draws, so their weights fail PyMC's checks even in a healthy fit.
review_alarms(_alarm_stands, RawWeightRV)
for kind in OwnRV.__subclasses__():
    copyreg.pickle(kind, _pickled)

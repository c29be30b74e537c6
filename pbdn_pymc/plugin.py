"""Installs the plugin in PyMC. Declaring or unpickling one of our variables imports this module."""

from pymc import Model
from pymc.step_methods import STEP_METHODS
from xarray import DataTree

from pbdn_pymc.model.distributions import OwnRV
from pbdn_pymc.sampling import held_rate
from pbdn_pymc.sampling.network_step import NetworkStep
from pbdn_pymc.sampling.pymc_internals import review_alarms
from pbdn_pymc.sampling.steps import Gibbs

# One class stands for the whole sweep. Given two, PyMC could put another sampler between them.
STEP_METHODS.append(Gibbs)
held_rate.install()


def _alarm_stands(failing: set[str], idata: DataTree, model: Model) -> bool:
    if not all(isinstance(model[name].owner.op, OwnRV) for name in failing):
        return True
    from pbdn_pymc.diagnosis.results import predictions_disagree  # it loads scikit-learn

    return predictions_disagree(idata, model)


# Units swap places between draws, so their weights fail PyMC's checks even in a healthy fit.
review_alarms(_alarm_stands)
STEP_METHODS.append(NetworkStep)

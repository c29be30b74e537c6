"""Installs the plugin in PyMC. Declaring or unpickling one of our variables imports this module."""

from pymc.step_methods import STEP_METHODS

from pbdn_pymc.sampling.steps import Gibbs

# One class stands for the whole sweep. Given two, PyMC could put another sampler between them.
STEP_METHODS.append(Gibbs)

"""A small table, its iSHM and a short `pm.sample`, for the tests of the step methods."""

import numpy as np
import pymc as pm

import pbdn_pymc as pb

X = np.random.default_rng(0).normal(size=(80, 2))
y = (X[:, 0] > 0).astype(int)
EVERYTHING = {"beta_raw", "b", "log_r", "gamma0", "c0"}


def sample(draws=20, **options):
    defaults = {"tune": 40, "chains": 2, "cores": 1, "random_seed": 0, "quiet": True}
    return pm.sample(draws, compute_convergence_checks=False, **defaults | options)


def small(**options):
    return pb.ishm_model(X, y, max_hyperplanes=4, **options)

"""Which variables of a model Gibbs claims, and which it refuses."""

import pymc as pm
import pytest
from ishm.small_ishm import EVERYTHING, X, sample, small, y

import pbdn_pymc as pb
from pbdn_pymc.ishm.conjugacy import find_sites


def plain(rate, model):
    pb.BernoulliPoisson("y", pm.Deterministic("rate", rate), observed=y)


def scaled(rate, model):
    pb.BernoulliPoisson("y", 2 * rate / pm.HalfNormal("scale"), observed=y)


def offset(rate, model):
    pm.Poisson("y", pm.math.exp(pm.Normal("shift") + pm.math.log(rate) - X[:, 1]), observed=y)


def spread(rate, model):
    pm.NegativeBinomial("y", mu=rate, alpha=pm.HalfNormal("alpha", shape=2)[y], observed=y)


def other_parameters(rate, model):
    pm.NegativeBinomial("y", n=3, p=1 / (1 + rate), observed=y)


def shifted(rate, model):
    pm.Poisson("y", rate + 0.1, observed=y)


def squared(rate, model):
    pm.Poisson("y", rate * rate, observed=y)


def inverted(rate, model):
    pm.Poisson("y", 2 / rate, observed=y)


def powered(rate, model):
    pm.Poisson("y", pm.math.exp(2 * pm.math.log(rate)), observed=y)


def exponentiated(rate, model):
    pm.Poisson("y", pm.math.exp(rate), observed=y)


def summed(rate, model):
    pm.Poisson("y", rate.cumsum(), observed=y)


def randomly_indexed(rate, model):
    pm.Poisson("y", rate[pm.DiscreteUniform("row", 0, 9, shape=len(y))], observed=y)


def rate_in_dispersion(rate, model):
    pm.NegativeBinomial("y", mu=rate, alpha=rate, observed=y)


def weights_in_factor(rate, model):
    pm.Poisson("y", rate / model["r"].sum(), observed=y)


def another_link(rate, model):
    pm.Normal("y", rate, observed=y)


def twice(rate, model):
    for name in ("y", "again"):
        pb.BernoulliPoisson(name, rate, observed=y)


def potential_on_beta(rate, model):
    pb.BernoulliPoisson("y", rate, observed=y)
    pm.Potential("penalty", -(model["beta"] ** 2).sum())


def child_of_gamma0(rate, model):
    pb.BernoulliPoisson("y", rate, observed=y)
    pm.Normal("reading", model["gamma0"], observed=1.0)


@pytest.mark.parametrize(
    ("finish", "conjugate"),
    [
        (plain, EVERYTHING),
        (scaled, EVERYTHING),
        (offset, EVERYTHING),
        (spread, EVERYTHING),
        (other_parameters, set()),
        (shifted, set()),
        (squared, set()),
        (inverted, set()),
        (powered, set()),
        (exponentiated, set()),
        (summed, set()),
        (randomly_indexed, set()),
        (rate_in_dispersion, set()),
        (weights_in_factor, {"beta_raw", "b"}),
        (another_link, set()),
        (twice, set()),
        (potential_on_beta, {"log_r", "gamma0", "c0"}),
        (child_of_gamma0, EVERYTHING - {"gamma0"}),
    ],
)
def test_only_conjugate_variables_are_claimed(finish, conjugate):
    with pm.Model() as model:
        finish(pb.ishm("", X), model)
    claimed = [site.roles_among(set(model.free_RVs)) for site in find_sites(model)]
    assert set().union(*claimed) == conjugate
    if conjugate != EVERYTHING:
        with pytest.raises(ValueError, match=f"cannot update .*{min(EVERYTHING - conjugate)}"):
            pb.Gibbs(model=model)


def test_random_inputs_are_not_conjugate():
    with pm.Model():
        pb.BernoulliPoisson("y", pb.ishm("risk", X + pm.Normal("shift")), observed=y)
        with pytest.raises(ValueError, match="risk::log_r"):
            pb.Gibbs()


def test_mini_batches_stop_a_bare_sample():
    with pm.Model():
        rows, labels = pm.Minibatch(X, y.astype("int32"), batch_size=10)
        pb.BernoulliPoisson("y", pb.ishm("risk", rows), observed=labels, total_size=len(y))
        with pytest.raises(ValueError, match="risk::.*mini-batches"):
            sample()


def test_the_counts_sweep_shares_no_variable():
    with small() as model, pytest.raises(ValueError, match="must update log_r itself"):
        pb.Gibbs(augmentation="counts", vars=[model["beta_raw"], model["b"]])

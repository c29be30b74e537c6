"""The scripts in models/."""

import re
from functools import partial

import numpy as np
import pymc as pm
import pytest

import pbdn_pymc as pb
from models import anr, causal, hierarchical, plain_ishm, spirals, survival


@pytest.fixture(autouse=True)
def quiet_sampling(monkeypatch):
    sample = partial(pm.sample, cores=1, quiet=True, compute_convergence_checks=False)
    monkeypatch.setattr(pm, "sample", sample)


def printed(pattern, capsys):
    return [float(each) for each in re.findall(pattern, capsys.readouterr().out)]


@pytest.mark.slow
def test_plain_pymc_and_the_plugin_agree(capsys):
    plain_ishm.main(draws=100)
    plain, plugin = printed(r"centre is (\S+)", capsys)
    assert plain < 0.2 and abs(plain - plugin) < 0.05


def test_the_plain_model_has_the_plugins_density():
    rng = np.random.default_rng(0)
    X, y, log_r = rng.normal(size=(9, 2)), np.arange(9) % 2, rng.normal(size=3)
    point = {"gamma0_log__": 0.3, "c0_log__": -0.2, "b_log__": rng.normal(size=3)}
    point["beta_raw"] = rng.normal(size=(3, 3))
    plain = plain_ishm.plain_ishm(X, y, 3).compile_logp(mode="FAST_COMPILE")
    plugin = pb.ishm_model(X, y, max_hyperplanes=3).compile_logp(mode="FAST_COMPILE")
    assert plain(point | {"r_log__": log_r}) == pytest.approx(plugin(point | {"log_r": log_r}))


@pytest.mark.slow
def test_the_hierarchical_model_keeps_gibbs_and_finds_the_spread_of_the_scores(capsys):
    hierarchical.main(draws=100)
    shown = capsys.readouterr().out
    # Least squares leaves residuals of about 54 around means of about 152, so alpha is near 8.
    assert float(re.search(r"\nalpha +(\S+)", shown)[1]) == pytest.approx(7.5, abs=1.5)
    assert "active_hyperplanes" in shown and "log_likelihood" in shown


@pytest.mark.slow
def test_depth_untangles_the_spirals(capsys):
    spirals.main(n_rows=500)
    assert printed(r"held-out error: (\S+)%", capsys)[0] < 10


@pytest.mark.slow
def test_the_grown_network_finds_the_noise(capsys):
    anr.main(draws=30)
    assert printed(r"\nsigma +(\S+)", capsys) == pytest.approx([0.2], abs=0.05)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter", "ignore::pbdn_pymc.ChainWarning")
def test_the_survival_model_finds_the_hazard_ratio_and_leaves_out_patients(capsys):
    survival.main(draws=60)
    shown = capsys.readouterr().out
    assert float(re.search(r"drug +(\S+)", shown)[1]) == pytest.approx(0.5, abs=0.2)
    assert "400 observations" in shown


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")
def test_the_causal_model_finds_the_effect_that_a_plain_difference_hides(capsys):
    causal.main(draws=40)
    plain, average, young, old = printed(r"(?:difference|effect on \w+): (\S+)", capsys)
    assert plain < 0.4 and average == pytest.approx(1, abs=0.25) and young > old

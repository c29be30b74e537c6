import numpy as np
import pytest

import pbdn_pymc as pb
from pbdn_pymc.anr import pilot


def noisy_labels(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 9))
    return X, X[:, 0] + rng.logistic(size=n_rows) > 0.8


def test_one_lucky_fold_does_not_choose_the_prior(monkeypatch):
    """The widest prior does best on the first 40 rows, and far worse on the other 160."""
    losses = {1.0: [0.3, 0.9, 0.8, 1.0, 0.9], 0.3: [0.5] + [0.56] * 4, 0.1: [0.63] * 5}
    real = pilot._final_loss

    def scripted(growth, held, advance):
        real(growth, held, advance)
        growth.losses[-1] = 0.3
        return losses[growth.plan.weight_scale].pop(0)

    monkeypatch.setattr(pilot, "_final_loss", scripted)
    assert pb.ANRClassifier(epochs=4, random_state=0).fit(*noisy_labels(200)).weight_scale_ == 0.3


@pytest.mark.parametrize(
    ("n_groups", "size", "n_folds"), [(200, 1, 5), (200, 5, 5), (500, 1, 2), (1000, 1, 1)]
)
def test_pilots_hold_out_200_different_groups(n_groups, size, n_folds, monkeypatch):
    fits, steps, real = [], [], pilot.PilotedFit.run

    def run(fit, advance):
        fits.append(fit)
        return real(fit, steps.append)

    monkeypatch.setattr(pilot.PilotedFit, "run", run)
    groups = np.arange(n_groups).repeat(size)
    pb.ANRClassifier(epochs=4, random_state=0).fit(*noisy_labels(len(groups)), groups=groups)
    (fit,) = fits
    groups = fit.rows.table.groups
    assert len(set(groups)) == n_groups
    first = [each for each in fit.started[:-1] if each.plan.weight_scale == 1]
    held = np.concatenate([np.setdiff1d(groups, groups[each.rows.positions]) for each in first])
    assert len(first) == n_folds and len(held) == len(set(held))
    assert 198 <= len(held) <= 200  # a row of each class is never held out
    assert len(steps) == fit.most_epochs

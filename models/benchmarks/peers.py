"""The classifiers that users would compare us with."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC


class TunedSVM:
    """An RBF machine tuned by 3-fold cross-validation, with Platt's probabilities."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.scaler = StandardScaler().fit(X)
        X = self.scaler.transform(X)
        grid = {"C": [0.3, 3, 30, 300], "gamma": np.array([0.1, 0.4, 1.6]) / X.shape[1]}
        best = GridSearchCV(SVC(), grid, cv=3, refit=False).fit(X, y).best_params_
        self.machine = CalibratedClassifierCV(SVC(**best), cv=3, ensemble=False).fit(X, y)
        self.prediction_cost_ = len(self.machine.calibrated_classifiers_[0].estimator.support_)
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.machine.predict_proba(self.scaler.transform(X))


class Bart:
    """pymc-bart with 50 trees and 2 chains of 500 + 500, predicting from 200 draws."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        import pymc as pm
        import pymc_bart

        with pm.Model() as self.model:
            logit = pymc_bart.BART("logit", pm.Data("X", X), y.astype(float), m=50)
            pm.Bernoulli("y", logit_p=logit, observed=y, shape=logit.shape)
            self.idata = pm.sample(
                500,
                tune=500,
                chains=2,
                cores=1,
                random_seed=self.seed,
                quiet=True,
                compute_convergence_checks=False,
            )
        return self

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        import pymc as pm

        with self.model:
            pm.set_data({"X": X})
            drawn = pm.sample_posterior_predictive(
                self.idata.sel(draw=slice(None, None, 5)),
                sample_vars=["logit"],
                predictions=True,
                random_seed=self.seed,
                progressbar=False,
            )
        p = expit(drawn.predictions["logit"].values).mean(axis=(0, 1))
        return np.column_stack([1 - p, p])


def peers(seed: int) -> dict[str, Any]:
    """Return each peer, unfitted, by name."""
    return {
        "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "svm": TunedSVM(),
        "forest": RandomForestClassifier(200, random_state=seed),
        "boosting": HistGradientBoostingClassifier(random_state=seed),
        "mlp": make_pipeline(StandardScaler(), MLPClassifier(random_state=seed)),
        "bart": Bart(seed),
    }


def prediction_cost(name: str, model: Any, X: np.ndarray) -> float:
    """Count a row's multiplications and comparisons, in logistic regressions; NaN if unknown."""
    unit = X.shape[1] + 1
    if name == "logistic":
        return 1.0
    if name == "forest":
        return model.decision_path(X[:500])[0].sum() / len(X[:500]) / unit
    if name == "mlp":
        return sum(w.size + w.shape[1] for w in model[-1].coefs_) / unit
    return getattr(model, "prediction_cost_", np.nan)

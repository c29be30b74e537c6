"""A quantity with Student-t noise, which resists outliers."""

from typing import Any

import numpy as np
import scipy

from pbdn_pymc.outcomes.parameters import Own, Positive
from pbdn_pymc.outcomes.quantity import Censored, Quantity
from pbdn_pymc.tables.training import Extras


class StudentT(Quantity):
    name = "student_t"
    noise_moves_mean = False
    parameters = {**Quantity.parameters, "nu": Positive("log_excess_nu", 1.5, 0.1, least=2.0)}

    def noise(self, own: Own) -> Any:
        return scipy.stats.t(own["nu"])

    def distribution(self, f: Any, own: Own, extras: Extras) -> Any:
        import pymc as pm

        return pm.StudentT.dist(own["nu"], mu=self.location(f), sigma=self.sigma(f, own, pm.math))


class CensoredStudentT(Censored, StudentT):
    name = "censored_student_t"

    def positive_part(self, z: np.ndarray, own: Own) -> np.ndarray:
        nu = own["nu"]
        density = np.exp(self.noise(own).logpdf(0.0) - (nu + 1) / 2 * np.log1p(z * z / nu))
        return z * scipy.special.stdtr(nu, z) + (nu + z**2) / (nu - 1) * density

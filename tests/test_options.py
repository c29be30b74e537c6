import numpy as np
import pytest

from pbdn_pymc.estimators.plan import Plan
from pbdn_pymc.options import check_choice, check_count, check_number


def test_option_checks_accept_their_bounds_and_name_the_option():
    check_choice("mode", None, ("a", None))
    check_count("draws", np.int64(0), minimum=0)
    check_number("rate", 1, above=0, maximum=1)
    for value in ("c", ["a"], np.array(["a", "b"])):
        with pytest.raises(ValueError, match="mode must be one of 'a', 'b'"):
            check_choice("mode", value, ("a", "b"))
    for value in (0, 2.0, True, "2"):
        with pytest.raises(ValueError, match="draws must be an integer of at least 1"):
            check_count("draws", value)
    for value in (0, 1.5, np.nan, True, None):
        with pytest.raises(ValueError, match="rate must be a finite number, above 0, at most 1"):
            check_number("rate", value, above=0, maximum=1)


def test_numpy_integers_of_any_width_are_plain_integers():
    assert type(check_count("draws", np.uint8(200))) is int
    sizes = {"depth": 2, "max_depth": 3, "max_hyperplanes": 100, "chains": 4, "draws": 100}
    sizes |= {"tune": 0, "sweeps": 2, "n_jobs": -1, "n_networks": 2, "batch_size": 100, "ess": 100}
    rest = {"prior": None, "warm_start": False, "progressbar": False, "random_state": None}
    plan = Plan(criterion="loo", **rest, **{name: np.int8(size) for name, size in sizes.items()})
    assert plan == Plan(criterion="loo", **rest, **sizes)
    plan.check_size(1000, 50, 2)  # its products would overflow in 8 bits

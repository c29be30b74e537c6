"""A deliberately wrong sweep, which the tests of exactness must reject."""

import numpy as np

from pbdn_pymc.kernels.conditionals import draw_gamma_process
from pbdn_pymc.kernels.first_event import draw_first_events, update_hyperplanes


def stale_exposure(sweep, rng, warming):
    """Stand in for `FirstEventSweep.run`, but measure the exposure before beta moves."""
    on = sweep.binding
    time, cause = draw_first_events(rng, on.design, on.chain)
    exposure, slots = on.chain.soft @ time, np.arange(len(on.chain.b))
    update_hyperplanes(rng, on.design, on.chain, time, cause, on.prior, on.movable)
    events = np.bincount(cause, minlength=len(slots)).astype(float)
    draw_gamma_process(rng, on.chain, slots, events, exposure, on.prior, on.movable)
    return np.count_nonzero(events)

"""Choosing how the joint network reads each feature. No stored number is one row's value."""

from dataclasses import replace

import numpy as np

from pbdn_pymc.network.joint_inputs import JointInputs
from pbdn_pymc.network.rows import COPY_CELLS, Matrix, Scaling, dense
from pbdn_pymc.tables.quantiles import quantiles

FLAG_SPAN = 1.5
"""A flag's two values are this far apart however rare one is, so that it cannot decide alone."""

FLAG_SHARE = 0.95
"""A feature is a flag if this share of the rows have its least or its greatest value."""

BEND = 2.0
"""Other features start to bend at this many interquartile ranges from their median."""

RAMP_BUDGET = 96
RAMPS_EACH = range(3, 9)
"""Each feature with at least the most of these many values gets an equal share of the ramps."""

_SAMPLE_ROWS = 20_000


def joint_inputs(X: Matrix) -> JointInputs:
    """Learn the inputs from the training rows (rows, features), or an even sample of them."""
    most = min(_SAMPLE_ROWS, 4 * COPY_CELLS // X.shape[1])
    rows, whole = dense(X[:: -(-X.shape[0] // most)]), Scaling.of(X, constant=np.inf)
    low, lower, centre, upper, high = np.transpose(
        [quantiles(column, np.linspace(0, 1, 5)) for column in rows.T]
    )
    at_ends = (rows == rows.min(axis=0)) | (rows == rows.max(axis=0))
    flag = at_ends.mean(axis=0) >= FLAG_SHARE
    bend = np.where(upper > lower, BEND * (upper - lower), BEND * whole.scale)
    bend = np.where(flag & (high > low), high - low, bend)
    bend[np.isinf(whole.scale)] = np.inf
    bent = Scaling.of(np.arcsinh((rows - centre) / bend))
    scale = np.where(flag, np.arcsinh(1) / FLAG_SPAN, bent.scale)
    none = np.zeros(0)
    plain = JointInputs(centre, bend, bent.mean, scale, none.astype(int), none, none, none)

    z = plain.apply(rows)
    varied = [v for v in np.flatnonzero(~flag) if len(np.unique(z[:, v])) >= RAMPS_EACH[-1]]
    count = min(RAMP_BUDGET // max(len(varied), 1), RAMPS_EACH[-1], len(rows) // 20)
    knots = {v: np.unique(quantiles(z[:, v], np.linspace(0, 1, count + 1))) for v in varied}
    ramps = [(v, *ends) for v, k in knots.items() for ends in zip(k, k[1:], strict=False)]
    if count not in RAMPS_EACH or not ramps:
        return plain
    feature, lows, highs = np.array(ramps).T.copy()
    ramped = JointInputs(centre, bend, bent.mean, scale, feature.astype(int), lows, highs, 0 * lows)
    return replace(ramped, ramp_mean=ramped.apply(rows)[:, len(centre) :].mean(axis=0) / 2)

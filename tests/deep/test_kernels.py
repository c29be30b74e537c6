"""The compiled network against its declaration in PyMC."""

import numpy as np
import pymc as pm
import pytest

from pbdn_pymc.deep.architecture import SHIFT, Architecture
from pbdn_pymc.deep.declaration import declare_network
from pbdn_pymc.deep.draws import NetworkDraws
from pbdn_pymc.deep.kernels import trajectory
from pbdn_pymc.deep.move import NetworkMove, State

LOOKUPS = Architecture(3, (5, 3), 2, ramps=(1, 1), distances=(1,), lookups=(4, 7))


def inputs_of(architecture, n_rows, rng):
    """Return random rows. A category's code is its level's place among those of all categories."""
    ends = np.cumsum([0, *architecture.lookups])
    lines = rng.normal(size=(n_rows, architecture.n_inputs - len(architecture.lookups)))
    return np.hstack([lines, rng.integers(ends[:-1], ends[1:], (n_rows, len(ends) - 1))])


@pytest.mark.parametrize("n_rows", [1, 17, 450])
@pytest.mark.parametrize(
    "architecture",
    [Architecture(1, (1,), 1), Architecture(3, (7, 5, 2), 3, ramps=(0, 0, 2)), LOOKUPS],
)
def test_the_float32_pass_agrees_with_float64(architecture, n_rows):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(4, architecture.n_weights)) * [[0.01], [0.3], [1], [4]]
    X = inputs_of(architecture, n_rows, rng)
    draws = NetworkDraws(architecture, weights[None], {}, {})
    fast, exact = draws.evaluate(X.astype(np.float32)), draws.evaluate(X)
    assert (np.abs(fast - exact) < 2e-6 * np.abs(exact).max(axis=(0, 2), keepdims=True)).all()


@pytest.mark.parametrize(
    "architecture", [*(Architecture(n, (5, 3), 2, ramps=(1, 1)) for n in (3, 60)), LOOKUPS]
)
def test_the_energy_and_its_gradient_are_the_declared_ones(architecture):
    """The kernel's coordinates differ from the model's, so the energies differ by a Jacobian."""
    rng = np.random.default_rng(1)
    X, y = inputs_of(architecture, 30, rng), rng.normal(size=(30, 2))
    with pm.Model() as model:
        names = [str(v) for v in range(architecture.n_features)]
        pm.Normal("y", declare_network(pm.Data("X", X), names, architecture, "float64"), observed=y)
    declared = model.compile_logp(mode="FAST_COMPILE")

    size, move = architecture.n_weights, NetworkMove(architecture.wiring, SHIFT, X)
    log_scale = np.log(np.divide(*architecture.gammas))
    state = State(
        rng.normal(size=size) / 2,
        log_scale,
        *architecture.gammas,
        np.zeros(size),
        np.zeros(size, bool),
    )
    metric = move._metric_for(np.ones((30, 2)))
    geometry = move._start(state, metric, rng.normal(size=len(log_scale)))
    network, particle = move.circuit, move._particle
    start = particle.position.copy()

    def ours(position):
        particle.position[:] = position
        energy = trajectory.drift(network, geometry, particle, 0.0)
        return -energy - ((y - particle.outputs) ** 2).sum() / 2

    def theirs(position):
        ours(position)
        floored = np.log(np.exp(position[size:]) + metric.floor)
        raw = particle.by_weight[trajectory.WEIGHT, :size] / architecture.spreads(floored)
        moved = floored - geometry.anchor
        jacobian = (geometry.freedom - 1) @ metric.log_variances(moved) / 2
        tether = geometry.tether @ moved**2 / 2
        return declared({"raw": raw, "log_scale": position[size:]}) + jacobian - tether

    ours(start)
    trajectory.kick(network, geometry, particle, y - particle.outputs, 0.0)
    gradient = particle.by_weight[trajectory.GRADIENT].copy()
    for part in (slice(0, 20), slice(20, size - 10), slice(size - 10, size), slice(size, None)):
        direction = np.zeros(len(start))
        direction[part] = (geometry.spread * rng.normal(size=len(start)))[part]
        far, near = start + 0.3 * direction, 0.002 * direction
        assert ours(far) - ours(start) == pytest.approx(
            theirs(far) - theirs(start), rel=1e-3, abs=1e-3
        )
        change = theirs(start + near) - theirs(start - near)
        assert 2 * gradient @ near == pytest.approx(change, rel=2e-3, abs=1e-5)

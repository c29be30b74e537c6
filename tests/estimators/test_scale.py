"""Parallel fits, interrupted fits, and the limits on size and memory."""

import copy
import os
import tracemalloc
import warnings

import joblib
import numpy as np
import pandas as pd
import pytensor
import pytest
from distributed import Client, LocalCluster, get_task_stream
from fixtures.interrupts import interrupting
from fixtures.make import QUICK_PBDN, orchard
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import pbdn_pymc as pb
from pbdn_pymc.deep import joint
from pbdn_pymc.estimators import fitting, plan
from pbdn_pymc.stacking.sampled import GibbsTrainer
from pbdn_pymc.stacking.search import Search

X, TARGETS = orchard(120, seed=5)
Y = TARGETS["grade"]


def deep(**options):
    return pb.PBDNClassifier(
        **QUICK_PBDN | {"n_networks": 2, "depth": 2, "draws": 10, "tune": 10} | options
    )


def assert_same(model, expected):
    assert model.selection_.equals(expected.selection_)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert_array_equal(model.compact().predict_proba(X), expected.compact().predict_proba(X))
    if model.inference == "gibbs":
        assert_array_equal(model.predict_interval(X), expected.predict_interval(X))


@pytest.fixture(scope="module")
def serial():
    return deep(n_jobs=1).fit(X, Y)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading"])
@pytest.mark.slow
def test_two_workers_give_what_one_gives(serial, backend):
    mode = pytensor.config.mode  # a compilation changes it for a moment, in every thread
    with joblib.parallel_config(backend=backend):
        assert_same(deep(n_jobs=2).fit(X, Y), serial)
    assert pytensor.config.mode == mode


@pytest.mark.slow
def test_a_dask_cluster_gives_what_one_process_gives(serial):
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        Client(cluster) as client,
    ):
        with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
            model = deep(n_jobs=-1).fit(X, Y)
        processes = client.run(os.getpid)
    assert_same(model, serial)
    assert len(stream.data) > 0  # the workers did the work
    assert os.getpid() not in processes.values()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.slow
def test_a_dask_cluster_runs_the_chains_of_effects_and_of_lifetimes():
    rng = np.random.default_rng(0)
    table, coin, time = rng.normal(size=(80, 2)), rng.random(80) < 0.6, rng.exponential(size=80)

    def draws(n_jobs):
        chains = {"chains": 2, "draws": 4, "tune": 4, "random_state": 0, "n_jobs": n_jobs}
        yield pb.PBDNCausal(**chains).fit(table, time, coin).effect_draws(table)
        life = pb.PBDNSurvival(depth=1, monotonic_cst=[1, 0], **chains)
        yield life.fit(table, pd.DataFrame({"time": time, "event": coin})).predict_draws(table)

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=2, processes=False, protocol="tcp", **options
        ) as cluster,
        Client(cluster) as client,
    ):
        found = draws(-1)
        for expected in list(draws(1)):
            with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
                assert_array_equal(next(found), expected)
            assert len(stream.data) > 0


def test_a_job_gets_one_blas_thread_and_the_caller_keeps_its_own(monkeypatch):
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def run(*arguments):
        seen.update(blas_threads())
        return original(*arguments)

    seen, original = set(), GibbsTrainer.run
    monkeypatch.setattr(GibbsTrainer, "run", run)
    with threadpool_limits(2):
        before = blas_threads()
        pb.PBDNClassifier(**QUICK_PBDN).fit(X, Y)
        assert blas_threads() == before
    assert seen == {1}


@pytest.mark.parametrize("through_a_file", [False, True])
def test_an_interrupted_fit_keeps_its_layers_and_goes_on(serial, through_a_file, tmp_path):
    model = deep()
    with interrupting(layer=2), pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert model.depth_ == 1 and model.score(X, Y) > 0.8
    assert "interrupted" in str(model.summary())
    if through_a_file:
        pb.save(model, tmp_path / "model.nc")
        model = pb.load(tmp_path / "model.nc")
    with interrupting(layer=1):  # which must not be fitted again
        assert_same(model.set_params(warm_start=True).fit(X, Y), serial)


def test_an_interrupt_stops_a_grid_search():
    search = GridSearchCV(deep(), {"depth": [2, 1]}, cv=2)
    with interrupting(layer=2, in_warm_up=True), pytest.raises(KeyboardInterrupt):
        search.fit(X, Y)
    assert not hasattr(search, "best_params_")


def interrupt(*_):
    raise KeyboardInterrupt


def test_an_interrupt_after_the_building_keeps_every_layer(serial, monkeypatch):
    model = deep()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "project", interrupt)
        model.fit(X, Y)
    assert model.depth_ == 2
    with interrupting(layer=2):
        assert_same(model.set_params(warm_start=True).fit(X, Y), serial)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fitting, "project", interrupt)
        model.fit(X, Y)
    assert_same(model, serial)  # a finished fit is not given up for less


@pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")  # the chains are cut short
def test_an_interrupted_regressor_predicts_and_goes_on():
    options, crop = {"depth": 2, "draws": 10, "tune": 10, "random_state": 0}, TARGETS["crop"]
    model = pb.PBDNRegressor(**options)
    with interrupting(layer=2), pytest.raises(KeyboardInterrupt):
        model.fit(X, crop)
    assert model.score(X, crop) > 0.6
    model.set_params(warm_start=True).fit(X, crop)
    assert_array_equal(model.predict(X), pb.PBDNRegressor(**options).fit(X, crop).predict(X))


def test_an_interrupted_search_for_the_depth_goes_on_to_the_same_end():
    rows, y = pb.two_spirals(200, random_state=0)
    whole, model = (deep(depth=None, max_depth=4, refine=False) for _ in range(2))
    whole.fit(rows, y)
    with interrupting(layer=2), pytest.raises(KeyboardInterrupt):
        model.fit(rows, y)
    assert len(model.selection_) == 1 < len(whole.selection_)
    model.set_params(warm_start=True).fit(rows, y)
    assert model.selection_.equals(whole.selection_)
    assert_array_equal(model.predict_proba(rows), whole.predict_proba(rows))


def test_an_interrupt_in_the_first_layer_leaves_the_earlier_fit():
    model = pb.PBDNClassifier(**QUICK_PBDN).fit(X, Y)
    before = model.predict_proba(X)
    with interrupting(layer=1), pytest.raises(KeyboardInterrupt):
        model.fit(*pb.two_spirals(50, random_state=0))
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("given", [{"y": Y[::-1]}, {"y": Y, "sample_weight": np.arange(120) / 60}])
def test_warm_start_refuses_other_rows(serial, given):
    with pytest.raises(ValueError, match="these differ. Set warm_start=False"):
        copy.copy(serial).set_params(warm_start=True).fit(X, **given)


@pytest.mark.parametrize(
    "change",
    [
        {"prior": pb.Prior(c0=2.0)},
        {"draws": 11},
        {"inference": "sgd"},
        {"max_hyperplanes": 5},
        {"refine": False},
        {"random_state": 1},
    ],
    ids=str,
)
def test_warm_start_names_an_option_that_it_cannot_honour(serial, change):
    with pytest.raises(ValueError, match=f"but {next(iter(change))} is now"):
        copy.copy(serial).set_params(warm_start=True, **change).fit(X, Y)


@pytest.mark.parametrize(
    ("inference", "shape", "n_classes", "message"),
    [
        ("gibbs", (10, plan.MAX_FEATURES["gibbs"] + 1), 2, 'features.*Use inference="sgd"'),
        ("map", (10, plan.MAX_FEATURES["map"] + 1), 2, 'features.*Use inference="sgd"'),
        ("sgd", (10, plan.MAX_FEATURES["sgd"] + 1), 2, "Select fewer features"),
        ("gibbs", (plan.MAX_CELLS // 1000, 1000), 2, 'rows x .*Use inference="sgd"'),
        ("map", (plan.MAX_CELLS // 1000, 1000), 2, 'rows x .*Use inference="sgd"'),
        ("gibbs", (400, 2000), 200, '200 classes.*Use inference="sgd"'),
        ("sgd", (402, 2), 201, "201 classes.*Merge"),
    ],
)
def test_a_table_beyond_a_limit_is_refused_before_any_work(
    inference, shape, n_classes, message, monkeypatch
):
    monkeypatch.setattr(Search, "grow", lambda *_: pytest.fail("The fit began."))
    places = np.arange(shape[0])
    distinct_rows = sparse.csr_array((places + 1.0, (places, 0 * places)), shape)
    with pytest.raises(ValueError, match=message):
        pb.PBDNClassifier(inference).fit(distinct_rows, places % n_classes)


@pytest.mark.filterwarnings("ignore::pbdn_pymc.ChainWarning")  # the chains are short
@pytest.mark.parametrize("method", ["predict_proba", "predict_interval"])
def test_prediction_memory_grows_only_with_the_answer(method):
    def peak_and_answer(n_rows):
        rows = pb.two_spirals(n_rows, random_state=1)[0]
        tracemalloc.start()
        try:
            answer = getattr(model, method)(rows)
            return np.array([tracemalloc.get_traced_memory()[1], answer.nbytes])
        finally:
            tracemalloc.stop()

    model = pb.PBDNClassifier(**QUICK_PBDN).fit(*pb.two_spirals(100, random_state=0))
    model.predict_proba([[0, 0]])  # loads the compiled code
    peak, answer = peak_and_answer(30_000) - peak_and_answer(10_000)
    assert peak < 3 * answer  # one side's 40 draws of every row would be 10 times it or more


def test_a_table_too_long_for_one_chain_is_dealt_out_and_every_row_is_read(monkeypatch, tmp_path):
    rng, read = np.random.default_rng(0), []
    table = rng.normal(size=(900, 2))
    labels = table[:, 0] + 0.3 * rng.normal(size=900) > 1
    as_read = joint._as_read
    monkeypatch.setattr(joint, "MOST_CELLS", 25_000)
    monkeypatch.setattr(joint, "_as_read", lambda *a: read.append(a[3]) or as_read(*a))
    options = {"chains": 1, "draws": 8, "depth": 1, "n_jobs": 1, "random_state": 0}
    with warnings.catch_warnings(action="ignore", category=pb.ChainWarning):
        pb.save(pb.PBDNClassifier(**options).fit(table, labels), tmp_path / "model.nc")
    model = pb.load(tmp_path / "model.nc")
    assert model.joint_.chains == len(read) == 3
    assert len(np.unique(np.vstack([rows.matrix for rows in read]), axis=0)) == 900
    assert np.ptp([rows.y.sum() for rows in read]) <= 1
    assert model.score(table, labels) > 0.9
    assert "Each chain read its own 300 rows" in str(model.summary())

"""Sweeps and tuning on a real Dask cluster, on the loopback interface."""

import os
import re
import signal
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker
from sklearn import config_context, get_config
from threadpoolctl import threadpool_info

import qiskit_qrc as qrc
from qiskit_qrc.cli import main

OPTIONS = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "silence_logs": 50,
    "threads_per_worker": 1,
}


@pytest.fixture(scope="module")
def cluster_client():
    with (
        LocalCluster(n_workers=2, **OPTIONS) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    """A killed worker must be back first, or tasks that it has done would not be counted."""
    cluster_client.wait_for_workers(2, timeout=60)
    return cluster_client


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_sweep_survives_a_killed_worker_and_keeps_to_one_thread(client, tmp_path):
    fuse, home = tmp_path / "fuse", os.getpid()

    def point(time, seed):
        if (time, seed) == (2, 1) and os.getpid() != home and not fuse.exists():
            fuse.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        inputs = np.random.default_rng(seed).random(1200)
        features = qrc.DirectBackend().run(qrc.IsingReservoir(4, time, seed=seed), inputs).features
        threads = max(
            pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"
        )
        return {"spread": features.std(), "threads": threads, "away": os.getpid() != home}

    local = qrc.analysis.sweep(point, {"time": [1, 2, 3]}, draws=3)
    with joblib.parallel_config(backend="dask"):
        remote = qrc.analysis.sweep(point, {"time": [1, 2, 3]}, draws=3, folder=tmp_path / "sweep")
    assert fuse.exists()
    assert remote.pop("away").all()
    pd.testing.assert_frame_equal(remote, local.drop(columns="away"), check_exact=True)
    assert (remote["threads"] == 1).all()


def test_points_with_no_answer_come_back_from_the_workers(client, tmp_path):
    def point(time):
        return qrc.ExactMoments(qrc.SYKReservoir(2, time=time)).performance(qrc.targets.delay(1))

    local = qrc.analysis.sweep(point, {"time": [0, 1]}, allow_missing=True)
    with joblib.parallel_config(backend="dask"):
        remote = qrc.analysis.sweep(point, {"time": [0, 1]}, allow_missing=True, folder=tmp_path)
    assert remote["value"].isna().tolist() == [True, False]
    pd.testing.assert_frame_equal(remote, local, check_exact=True)


def test_workers_get_scikit_learns_configuration(client):
    with joblib.parallel_config(backend="dask"), config_context(transform_output="pandas"):
        table = qrc.analysis.sweep(lambda seed: get_config(), {}, draws=3)
    assert set(table["transform_output"]) == {"pandas"}


@pytest.mark.parametrize("backend", ["loky", "dask"])
def test_designs_run_on_workers_and_are_rebuilt_from_the_folder(client, tmp_path, backend):
    pytest.importorskip("optax")
    X, y = qrc.datasets.delayed_memory(200, 1)
    options = {"warmup": 4, "learning_rate": 0.1}

    def model(seed):
        reservoir = qrc.StreamingReservoir(2, 1, 3, seed=seed, observables="paulis_1")
        return qrc.ReservoirRegressor(reservoir, qrc.DirectBackend(shots=1000, seed=0))

    def point(seed):
        import jax

        jax.config.update("jax_disable_most_optimizations", True)  # compiles faster
        found = qrc.analysis.design(model(seed), X, y, rounds=8, **options)
        output = found.best_estimator.predict(X[:9])
        row = {"nmse": found.best_score, "parameters": found.parameters, "output": output}
        return row | {"process": os.getpid()}

    with joblib.parallel_config(backend, n_jobs=2):
        qrc.analysis.sweep(point, {}, draws=2, folder=tmp_path)
    for row in (table := qrc.analysis.read_sweep(tmp_path)).itertuples():
        again = qrc.analysis.design(
            model(row.seed), X, y, initial=row.parameters, rounds=0, **options
        )
        assert again.best_score == pytest.approx(row.nmse)
        assert again.best_score < again.start_score
        np.testing.assert_allclose(again.best_estimator.predict(X[:9]), row.output)
    assert len(table) == 2
    assert os.getpid() not in set(table["process"])


def test_tuning_gives_the_same_table(client):
    model, (X, y) = qrc.ReservoirRegressor(qrc.IsingReservoir(3)), qrc.datasets.narma(300)
    options = {"space": {"reservoir__time": [1, 2, 4]}, "draws": 2}
    local = qrc.analysis.tune(model, X, y, **options)
    with joblib.parallel_config(backend="dask"):
        remote = qrc.analysis.tune(model, X, y, **options)
    pd.testing.assert_frame_equal(remote.table, local.table, check_exact=True)


def test_the_paper_is_reproduced_on_the_cluster(client, tmp_path):
    before, address = tasks_done(client), client.scheduler.address
    arguments = ["table_s1", "--quick", "--cluster", address, "--out", str(tmp_path)]
    assert main(["reproduce", *arguments]) == 0
    assert tasks_done(client) > before
    assert pd.read_csv(tmp_path / "table_s1_quick.csv")["mean_retention"].between(0.49, 0.5).all()


def test_the_example_in_the_docs_runs(client, tmp_path, monkeypatch):
    page = (Path(__file__).parents[3] / "docs" / "sweeps.md").read_text("utf-8")
    local, remote = (
        re.findall(rf"^```{fence}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[0]
        for fence in ("python", "py")
    )
    monkeypatch.chdir(tmp_path)
    namespace, before = {"__name__": "__main__"}, tasks_done(client)
    exec(local, namespace)
    expected = namespace["table"]
    head, tail = remote.split("tcp://your-scheduler:8786")
    exec(head + client.scheduler.address + tail, namespace)
    assert tasks_done(client) > before
    assert namespace["table"] is not expected
    pd.testing.assert_frame_equal(namespace["table"], expected, check_exact=True)


def test_a_cluster_of_one_thread_is_used_also_by_a_sweep_within_a_sweep():
    def point(seed):
        inner = qrc.analysis.sweep(lambda seed: hasattr(get_worker(), "address"), {}, draws=2)
        return inner["value"].all()

    with (
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", **OPTIONS) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        assert qrc.analysis.sweep(point, {}, draws=2)["value"].tolist() == [True, True]

"""What a sweep's local workers inherit, and when they exit."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import joblib
import numpy as np
import psutil
import pytest
from joblib.parallel import ThreadingBackend
from pandas.testing import assert_frame_equal
from sklearn import config_context
from sklearn.preprocessing import StandardScaler

import qiskit_qrc as qrc
from qiskit_qrc.analysis import compare, sweep
from qiskit_qrc.analysis.sweeps.fingerprint import fingerprint, library_versions


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_workers_get_scikit_learns_configuration(backend):
    def point(seed):
        kind = type(StandardScaler().fit_transform(np.eye(2))).__name__
        return {"kind": kind, "process": os.getpid()}

    with joblib.parallel_config(backend, n_jobs=2):
        with config_context(transform_output="pandas"):
            table = sweep(point, {}, draws=4)
        assert set(table["kind"]) == {"DataFrame"}
        assert (os.getpid() in set(table["process"])) == (backend == "threading")
        assert set(sweep(point, {}, draws=4)["kind"]) == {"ndarray"}


def test_baselines_do_not_depend_on_the_configuration():
    model = qrc.ReservoirRegressor(qrc.SYKReservoir(2), "direct")
    X, y = qrc.datasets.narma(120, order=2)
    expected = compare(model, X, y, trials=2)
    with config_context(transform_output="pandas"):
        assert_frame_equal(compare(model, X, y, trials=2), expected)


def test_only_a_configuration_that_matters_changes_a_stored_points_key(tmp_path):
    def point():
        return {"kind": type(StandardScaler().fit_transform(np.eye(2))).__name__}

    with config_context(display="text"):
        sweep(point, {}, folder=tmp_path)
    released = fingerprint((fingerprint((library_versions(), point, {})), []))
    assert [path.stem for path in tmp_path.iterdir()] == [released]
    with config_context(transform_output="pandas"):
        assert sweep(point, {}, folder=tmp_path)["kind"][0] == "DataFrame"
    assert sweep(point, {}, folder=tmp_path)["kind"][0] == "ndarray"


@pytest.mark.filterwarnings("ignore:.*input task iterator")
def test_the_multiprocessing_backend_stores_points_as_they_finish(tmp_path):
    def point(x):
        deadline = time.monotonic() + 60
        while x == 0 and not list(tmp_path.glob("*.json")) and time.monotonic() < deadline:
            time.sleep(0.01)
        return x or len(list(tmp_path.glob("*.json")))

    with joblib.parallel_config("multiprocessing"):
        assert sweep(point, {"x": [2, 0]}, n_jobs=2, folder=tmp_path)["value"].tolist() == [2, 1]


def test_a_backend_that_returns_only_lists_is_used():
    class Listing(ThreadingBackend):
        supports_return_generator = False

    with joblib.parallel_config(Listing(), n_jobs=2):
        assert sweep(lambda x: -x, {"x": [1, 2]})["value"].tolist() == [-1, -2]


KILLED = """
import os, time, joblib
from qiskit_qrc.analysis import sweep

def point():
    print(os.environ["MARK"], flush=True)
    time.sleep(300)

with joblib.parallel_config("loky", initializer=lambda: os.environ.update(MARK="initialized")):
    sweep(point, {}, n_jobs=2)  # one worker is busy, and one gets no point
"""


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_sweep_leaves_no_process_behind(signal_number):
    with subprocess.Popen([sys.executable, "-c", KILLED], stdout=subprocess.PIPE) as parent:
        line = parent.stdout.readline()
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(signal_number)
        deadline = time.monotonic() + 60
        while (left := list(filter(is_alive, children))) and time.monotonic() < deadline:
            time.sleep(0.05)
        for child in left:
            child.kill()
    assert line.strip() == b"initialized"
    assert len(children) >= 2
    assert not left

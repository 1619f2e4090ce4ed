"""The pickles in each ``format_*`` folder give the answers of the code that wrote them."""

import gzip
import json
import pickle
import shutil
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import InconsistentVersionWarning

import qiskit_qrc as qrc
from qiskit_qrc.backends.hardware.errors import DetachedError
from qiskit_qrc.estimators.base import ReservoirEstimator
from qiskit_qrc.series.tables import Rows
from tests.loading import cases
from tests.loading.cases import CASES, U, X, Y, as_arrays, with_code
from tests.stand_in import StandInService

FOLDERS = sorted(Path(__file__).parent.glob("format_*"))
FILES = [
    path for folder in FOLDERS for path in sorted(folder.glob("*.*")) if path.stem != "answers.json"
]

each_file = pytest.mark.parametrize("path", FILES, ids=lambda p: f"{p.parent.name}/{p.name}")


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@cache
def answers(folder):
    return json.loads(gzip.decompress((folder / "answers.json.gz").read_bytes()))


def opened(folder, name):
    return qrc.load(folder / f"{name}.pkl.xz")


def assert_same(answer, expected, message="", atol=1e-7):
    for got, wanted in zip(as_arrays(answer), map(np.array, expected), strict=True):
        assert got.shape == wanted.shape, message
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=1e-7, atol=atol, err_msg=message)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=message)


@each_file
@pytest.mark.filterwarnings("ignore:.* left the training range")
def test_a_pickle_answers_as_it_did_and_so_does_its_own_pickle(path, monkeypatch):
    name = path.name.partition(".")[0]
    if path.parent.name == "format_0":  # its intervals took overlapping errors for independent
        monkeypatch.setattr(stats.t, "ppf", lambda tail, rows: stats.norm.ppf(tail) + 0 * rows)
    again = pickle.dumps(qrc.load(path))
    assert b"qiskit_qrc.loading" not in again
    for question, ask in CASES[name][1].items():
        if (expected := answers(path.parent).get(f"{name}.{question}")) is not None:
            if (path.parent.name, name) == ("format_0", "unfitted"):  # a new fit has a baseline
                expected = [expected[0], cases.forecaster().fit(U[:80]).forecast(2)]
            # The held-out loops behind an interval draw other shots than in format 0.
            drawn = name == "forecaster_shots" and question in ("interval", "backtest")
            for model in qrc.load(path), pickle.loads(again):
                assert_same(ask(model), expected, question, 1e-3 if drawn else 1e-7)


@each_file
def test_loading_runs_no_reservoir_and_says_nothing(path, monkeypatch):
    for backend in (qrc.Backend, qrc.DirectBackend, qrc.AerDensityBackend, qrc.HardwareBackend):
        for method in ("run", "run_batch", "state_after", "settled_state", "washout"):
            monkeypatch.setattr(backend, method, lambda *_, **__: pytest.fail("a reservoir ran"))
    with warnings.catch_warnings(action="error", category=UserWarning):
        # scikit-learn's own objects, such as a Pipeline, warn under any other version of it.
        warnings.simplefilter("ignore", InconsistentVersionWarning)
        qrc.load(path)


@pytest.mark.parametrize(
    "name", ["pure", "forecaster", "transformer", "classifier", "machine", "memoryless"]
)
def test_a_loaded_estimator_has_the_attributes_and_settings_of_a_new_one(folder, name):
    loaded, new = opened(folder, name), CASES[name][0]()
    assert isinstance(loaded, ReservoirEstimator)
    assert vars(loaded).keys() == vars(new).keys()
    if (folder.name, name) == ("format_0", "classifier"):
        new.set_params(scales=[1], standardize=False)  # what its weights were fitted with
    assert repr(clone(loaded)) == repr(new)
    assert loaded.missing_values == "auto"


@pytest.mark.parametrize("name", ["code", "partial_code"])
def test_a_code_among_the_training_rows_is_still_a_code(folder, name):
    model = opened(folder, name)
    assert model.feature_map_.seen.sample.min() > -2
    with pytest.raises(ValueError, match="code for a missing value, -999"):
        model.predict(with_code(X[80:120]))
    with pytest.warns(UserWarning, match="-999"):
        assert model.feature_map_.timeline.locate("X", screened(model, with_code(X[:80]))) == 0


def screened(model, values):
    return model._screen([Rows.of(values)], "")[0]


def test_a_code_among_the_kept_rows_stays_out_of_a_new_scaling(folder):
    model = cases.in_parts(opened(folder, "partial_code"), X, Y, (80, 200))
    with pytest.warns(UserWarning, match="-999"):
        new = cases.in_parts(cases.regressor(), with_code(X), Y, (0, 60, 80, 200))
    np.testing.assert_allclose(model.predict(X[200:220]), new.predict(X[200:220]), atol=1e-7)


@pytest.mark.parametrize(
    ("name", "series"), [("forecaster_code", U[:, 0]), ("forecaster_trend_code", 9 * cases.TREND)]
)
def test_a_forecaster_knows_its_training_series_by_the_code_in_it(folder, name, series):
    model = opened(folder, name)
    with pytest.warns(UserWarning, match="-999"):
        whole = model.backtest(with_code(series[:100]))
    np.testing.assert_allclose(whole["forecast"], model.backtest(series[80:100])["forecast"])
    with pytest.warns(UserWarning, match="-999"), pytest.raises(ValueError, match="would depend"):
        model.update([series[80], -999.0])


def test_rows_from_the_start_of_a_long_partial_fit_are_recognised(folder):
    model = opened(folder, "partial_bare_4200")
    np.testing.assert_allclose(model.predict(X[100:120]), model.predict(X[100:120], X[:100]))


@pytest.mark.parametrize("name", ["partial_dated_1100", "partial_dated_4200"])
def test_partial_fit_still_refuses_a_gap_in_the_dates(folder, name):
    with pytest.raises(ValueError, match="directly follow"):
        opened(folder, name).partial_fit(cases.DATED[4300:4310], Y[4300:4310])


def test_a_model_of_a_real_device_goes_on_without_paying_again(folder):
    shutil.copytree(folder / "paid", "paid")
    model, service = opened(folder, "real_device"), StandInService("service")
    with pytest.raises(DetachedError, match="attach"):
        model.predict(U[8:11])
    model.backend_.attach(service.device())
    model.predict(U[:8])
    assert not service.accepted
    assert np.isfinite(model.predict(U[8:11])).all()
    assert len(service.accepted) == 1


def test_a_script_finds_all_its_jobs_in_an_earlier_store(folder):
    shutil.copytree(folder / "store", "store")
    jobs = [job.name for job in qrc.HardwareBackend(cases.device(), store="store").jobs()]
    model, predictions = cases.stored_program("store")
    assert [job.name for job in model.backend_.jobs()] == jobs != []
    assert_same(predictions, answers(folder)["store"])

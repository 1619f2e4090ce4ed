"""The budget holds whatever the service charges within the limits that it was given."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline

import qiskit_qrc as qrc
from qiskit_qrc.backends import BudgetError, JobError
from qiskit_qrc.backends.hardware import SearchStoppedError, dispatch
from qiskit_qrc.backends.hardware.plan import Budget
from tests import stand_in
from tests.stand_in import fake

U = np.random.default_rng(0).random(12)
X, SPLIT = U[:, None], [(np.arange(8), np.arange(8, 12))]


def limits(service):
    return [job["cost"] for job in service.accepted]


def test_the_budget_covers_the_life_of_a_store(hardware, service, reservoir):
    assert hardware.budget == 300
    service.usage = 2
    hardware.set_params(max_qpu_seconds=6)
    for seed in range(2):
        clone(hardware).run(reservoir.set_params(seed=seed), U[:2])
    with pytest.raises(BudgetError, match=r"has used 4\.0 of max_qpu_seconds=6"):
        clone(hardware).run(reservoir.set_params(seed=2), U[:2])
    assert len(service.accepted) == 2
    hardware.set_params(max_qpu_seconds=0).run(reservoir.set_params(seed=0), U[:2])


def test_what_the_service_charged_replaces_the_estimate(hardware, service, reservoir):
    hardware.run(reservoir, U[:2])
    service.usage = 299  # the service reports it some time after the job
    with pytest.raises(BudgetError, match="299"):
        hardware.run(reservoir, U[:3])


@settings(max_examples=100)
@given(
    st.lists(st.floats(2, 5400), min_size=1, max_size=4),
    st.floats(0, 50_000) | st.just(math.inf),
    st.booleans(),
    st.none() | st.integers(1, 20_000),
)
def test_limits_fit_the_budget_whenever_any_could(estimates, total, session, chosen):
    found = Budget(total, [], True, session, chosen).time_limits(estimates)
    least = [math.ceil(1.25 * seconds) for seconds in estimates]
    most = min(chosen or 10800, 10800)
    assert all(low <= x <= max(low, most) for low, x in zip(least, found, strict=True))
    assert (sum(found) + session * max(found) <= total) == (
        sum(least) + session * max(least) <= total
    )


@pytest.mark.parametrize(
    ("budget", "options", "limit"),
    [(300, None, 15), (20, None, 6), (6, None, 3), (21, {"max_execution_time": 5000}, 10)],
)
@pytest.mark.usefixtures("three_rows_a_job")
def test_the_service_stops_jobs_at_their_share(
    hardware, service, reservoir, budget, options, limit
):
    """Each job is estimated at 2.05 s."""
    hardware.set_params(window=1, max_qpu_seconds=budget, options=options)
    assert hardware.plan(reservoir, U[:6]).limit_seconds == 2 * limit
    hardware.submit(reservoir, U[:6])
    assert limits(service) == [limit, limit]


def test_a_run_that_fits_only_if_the_estimate_is_right_is_refused(hardware, service, reservoir):
    plan = hardware.set_params(max_qpu_seconds=2.5).plan(reservoir, U[:2])
    assert plan.qpu_seconds < 2.5
    assert not plan.within_budget
    assert "does not fit" in str(plan)
    with pytest.raises(BudgetError, match=r"can take 3\.0"):
        hardware.run(reservoir, U[:2])
    assert not service.accepted


def test_a_limit_is_above_ibms_quick_estimate(service, reservoir, tmp_path):
    """These 210 rows take 227 s by their durations, and 303 s by IBM's formula."""
    u, quick = np.linspace(0, 1, 210), 2 + 0.35e-3 * 210 * 4096
    hardware = qrc.HardwareBackend(service.device(), window=1, store=tmp_path / "store")
    assert 1.25 * hardware.plan(reservoir, u).qpu_seconds < hardware.budget < quick
    with pytest.raises(BudgetError):
        hardware.submit(reservoir, u)
    hardware.set_params(max_qpu_seconds=379).submit(reservoir, u)
    assert limits(service) == [math.ceil(1.25 * quick)]


def test_a_limit_is_above_the_durations_of_slow_shots(hardware, service, reservoir):
    hardware.set_params(shots=10**5, options={"execution": {"rep_delay": 5e-4}})
    with pytest.raises(BudgetError):  # IBM's formula gives 37 s
        hardware.set_params(max_qpu_seconds=60).submit(reservoir, U[:1])
    hardware.set_params(max_qpu_seconds=67).submit(reservoir, U[:1])
    assert limits(service)[0] >= 1.25 * hardware.jobs()[0].qpu_seconds > 65


@pytest.mark.filterwarnings("ignore:Setting `max_execution_time`")
@pytest.mark.parametrize("place", [dict, lambda **limit: {"environment": limit}])
def test_a_chosen_limit_that_would_stop_the_job_is_refused(hardware, service, reservoir, place):
    hardware.set_params(shots=10**5, options=place(max_execution_time=20))
    plan = hardware.plan(reservoir, U[:4])
    assert not plan.within_budget
    assert "max_execution_time=20" in str(plan)
    with pytest.raises(BudgetError, match=r"limit of 178 s.*Raise max_execution_time"):
        hardware.run(reservoir, U[:4])
    assert not service.accepted
    hardware.set_params(options=place(max_execution_time=178)).submit(reservoir, U[:4])
    assert limits(service) == [178]


@pytest.mark.parametrize(
    ("settings", "fits"),
    [
        ({"max_qpu_seconds": 150}, False),
        ({"max_qpu_seconds": 200}, True),
        ({"max_qpu_seconds": 200, "mode": "session"}, False),
        ({"max_qpu_seconds": 200, "options": {"max_execution_time": 20}}, False),
    ],
)
def test_a_fake_device_plans_as_the_real_one(hardware, reservoir, settings, fits):
    real = hardware.set_params(shots=10**5, **settings).plan(reservoir, U[:4])
    plan = hardware.set_params(device=fake("FakeManilaV2")).plan(reservoir, U[:4])
    assert (str(plan), plan.within_budget) == (str(real), fits)
    if not fits:
        with pytest.raises(BudgetError):
            hardware.run(reservoir, U[:4])


@pytest.mark.parametrize("mode", ["job", "batch", "session"])
@pytest.mark.parametrize("instance", ["default", "other"])
def test_usage_in_resource_units_is_read(hardware, service, reservoir, mode, instance):
    service.units_only = True
    hardware.set_params(device=service.device(instance=instance), mode=mode)
    hardware.submit(reservoir, U[:1])
    assert hardware.plan(reservoir, U).held_seconds > 3  # it is pending
    service.usage = 3
    for session in service.sessions.values():
        session.update(state="closed", elapsed_time=3)
    plan = hardware.plan(reservoir, U)
    assert (plan.spent_seconds, plan.held_seconds) == (3, 0)


@pytest.mark.parametrize(("seconds", "held"), [(0, 0), (3, 15)])
def test_units_are_never_taken_for_seconds(
    hardware, service, reservoir, monkeypatch, seconds, held
):
    monkeypatch.setattr(stand_in, "_resource_units", lambda seconds: {"value": seconds / 60})
    service.units_only, service.usage = True, seconds
    hardware.submit(reservoir, U[:1])
    plan = hardware.plan(reservoir, U)
    assert plan.spent_seconds == plan.held_seconds == held


def test_queued_calls_share_the_budget_until_they_are_billed(hardware, service, reservoir):
    hardware.set_params(max_qpu_seconds=20)
    service.usage, service.states = 0, {f"job00{number}": "queued" for number in range(3)}
    for rows in (1, 2, 3):
        hardware.submit(reservoir, U[:rows])
    with pytest.raises(BudgetError, match="20 s are held"):
        hardware.submit(reservoir, U[:4])
    assert limits(service) == [11, 6, 3]
    service.usage, service.states = 2, {}
    assert hardware.plan(reservoir, U[:4]).spent_seconds == 6
    assert not any(job.charged for job in hardware.jobs())  # a plan writes nothing
    assert len(hardware.submit(reservoir, U[:4])) == 4


def test_a_charge_that_comes_late_is_waited_for(hardware, service, reservoir, monkeypatch):
    hardware.set_params(max_qpu_seconds=5).run(reservoir, U[:1])
    monkeypatch.setattr(dispatch.time, "sleep", lambda seconds: setattr(service, "usage", 2))
    hardware.submit(reservoir, U[:2])
    assert limits(service) == [4, 3]


@pytest.mark.usefixtures("three_rows_a_job")
def test_a_session_counts_by_the_clock(hardware, service, reservoir):
    service.usage = 2
    hardware.set_params(mode="session", max_qpu_seconds=100).run(reservoir, U[:6])
    session = service.sessions["session0"]
    assert hardware.plan(reservoir, U).held_seconds == session["max_ttl"] + max(limits(service))
    session.update(state="closed", elapsed_time=27)
    plan = hardware.plan(reservoir, U)
    assert (plan.spent_seconds, plan.held_seconds) == (27, 0)
    hardware.submit(reservoir, U[:7])
    assert [job.qpu_seconds for job in hardware.jobs()[:2]] == [27, 0]


@pytest.mark.parametrize(
    ("first", "second", "kept"),
    [("queued", "queued", "job001"), ("running", "queued", "job000")],
)
@pytest.mark.parametrize("cut_off", [False, True])
def test_a_job_that_the_client_sent_twice_runs_once(
    hardware, service, reservoir, first, second, kept, cut_off
):
    service.copies, service.states = 2, {"job000": first, "job001": second}
    if cut_off:
        service.hook = lambda now: now == "after" and 1 / 0
        with pytest.raises(JobError):
            hardware.submit(reservoir, U[:2])
    assert hardware.submit(reservoir, U[:2]) == [kept]
    assert [job for job, state in service.states.items() if state != "cancelled"] == [kept]


def test_a_second_copy_that_ran_is_counted(hardware, service, reservoir):
    service.copies, service.usage = 2, 3
    hardware.run(reservoir, U[:2])
    assert [job.qpu_seconds for job in hardware.jobs()] == [6]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_search_does_not_choose_among_those_it_could_pay(hardware, service, reservoir, jobs):
    service.usage = 2
    model = qrc.ReservoirRegressor(reservoir, hardware.set_params(max_qpu_seconds=7))
    search = GridSearchCV(model, {"reservoir__g": [0.1, 0.9]}, cv=SPLIT, refit=False, n_jobs=jobs)
    with parallel_config("threading"), pytest.raises(SearchStoppedError, match="not fit"):
        search.fit(X, U)
    assert not hasattr(search, "best_params_")


def test_a_queued_job_is_no_score(hardware, service, reservoir):
    service.states["job001"] = "queued"  # the prediction's
    model = qrc.ReservoirRegressor(reservoir, hardware.set_params(timeout=0))
    with pytest.raises(SearchStoppedError, match="job001 is still queued"):
        cross_validate(model, X, U, cv=SPLIT, scoring=["r2", "neg_mean_squared_error"])
    with pytest.raises(JobError):
        cross_val_score(model, X, U, cv=SPLIT, error_score="raise")
    service.states.clear()
    assert np.isfinite(cross_val_score(model, X, U, cv=SPLIT)).all()
    assert len(service.accepted) == 2


def test_a_forecast_that_runs_out_of_budget_says_so(hardware, service, reservoir):
    service.usage = 2
    model = qrc.ReservoirForecaster(reservoir, hardware.set_params(max_qpu_seconds=8))
    model.fit(np.sin(np.arange(12)))
    with pytest.raises(BudgetError):
        model.forecast(20)


def test_the_error_says_how_to_raise_a_fitted_models_budget(hardware, service, reservoir):
    service.usage = 2
    model = qrc.ReservoirRegressor(reservoir, hardware.set_params(max_qpu_seconds=4))
    model.fit(X[:8], U[:8])
    with pytest.raises(BudgetError, match=r"model\.backend_\.set_params\(max_qpu_seconds="):
        model.predict(X[8:])
    model.backend_.set_params(max_qpu_seconds=50)
    assert model.predict(X[8:]).shape == (4,)


def test_a_budget_set_through_the_estimator_holds_for_its_fitted_backend(hardware, reservoir):
    model = qrc.ReservoirRegressor(reservoir, hardware).fit(X[:8], U[:8])
    with pytest.raises(BudgetError):
        model.set_params(backend__max_qpu_seconds=1).predict(X[8:])
    assert model.set_params(backend__max_qpu_seconds=50).predict(X[8:]).shape == (4,)


def test_a_plan_that_does_not_fit_names_the_least_budget_that_does(hardware, reservoir):
    def plan(budget):
        hardware.set_params(shots=10_000, max_qpu_seconds=budget)
        return hardware.plan(qrc.ReservoirRegressor(reservoir), X[:8], test=X[8:])

    needed = int(re.search(r"need max_qpu_seconds=(\d+) or more", repr(plan(1)))[1])
    assert needed > plan(1).qpu_seconds
    assert f"need max_qpu_seconds={needed} " in repr(plan(needed - 1))
    assert plan(needed).within_budget
    assert "need" not in repr(plan(needed))

    hardware.set_params(options={"max_execution_time": 2})
    assert "Raise max_execution_time" in repr(plan(500))
    assert "need max_qpu_seconds" not in repr(plan(500))


@pytest.mark.parametrize(
    "change",
    [{"shots": 128}, {"max_qpu_seconds": 900}, {"store": "elsewhere"}, {"qubits": [1, 0]}],
    ids=lambda change: next(iter(change)),
)
def test_a_plan_warns_if_the_model_would_run_with_other_settings(hardware, reservoir, change):
    own = clone(hardware).set_params(**change)
    model = make_pipeline(qrc.ReservoirRegressor(reservoir, own))
    with pytest.warns(UserWarning, match=f"own backend, which has {next(iter(change))}="):
        hardware.plan(model, X)


@pytest.mark.filterwarnings("error:This plan is not")
def test_a_plan_is_silent_if_it_cannot_mislead(hardware, reservoir):
    hardware.set_params(qubits=[0, 1], options={"max_execution_time": 60})
    same = clone(hardware).set_params(store=str(hardware.store), qubits=(0, 1), timeout=0)
    for backend in (same, hardware.rehearsal(), "aer"):
        hardware.plan(qrc.ReservoirRegressor(reservoir, backend), X)
    hardware.set_params(shots=128, max_qpu_seconds=0)  # as tune prices its candidates
    hardware.plan(qrc.ReservoirRegressor(reservoir, same), X)


def test_a_pipeline_or_a_search_is_planned_without_targets(hardware, reservoir):
    regressor = qrc.ReservoirRegressor(reservoir)
    features = qrc.ReservoirTransformer(reservoir)
    search = GridSearchCV(regressor, {"ridge": [0.1, 1.0]}, cv=SPLIT)
    for model in (make_pipeline(regressor), make_pipeline(features, Ridge()), search):
        assert hardware.plan(model, X).rows == hardware.plan(model, X, U).rows >= len(X)

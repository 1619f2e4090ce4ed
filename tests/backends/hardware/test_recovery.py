"""Interruptions, failed jobs and damaged files."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from qiskit_qrc.backends import JobError, StoreError
from tests.backends.hardware import killed_runs
from tests.stand_in import StandInService

U = killed_runs.INPUTS
pytestmark = pytest.mark.usefixtures("three_rows_a_job")


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_killed_and_racing_processes_submit_each_job_once(tmp_path):
    command = [sys.executable, "-m", killed_runs.__name__, str(tmp_path)]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3], timeout=120)
    folders = list(tmp_path.iterdir())
    # Each job has three records, its arrival at the service and its outcomes, with two sides each.
    assert len(folders) == 2 * 5 * 2 + 2
    expected = killed_runs.run(tmp_path / "undisturbed")
    for folder in folders:
        assert np.array_equal(killed_runs.run(folder), expected), folder.name
        assert len(StandInService(folder / "service").accepted) == 2, folder.name


@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, ConnectionError])
def test_a_submission_that_is_cut_off_is_sent_once(hardware, service, reservoir, moment, error):
    def cut(now):
        if now == moment:
            raise error

    service.hook = cut
    with pytest.raises(JobError if error is ConnectionError else error) as caught:
        hardware.run(reservoir, U)
    assert error is KeyboardInterrupt or hardware.jobs()[0].tag in str(caught.value)
    service.hook = lambda now: None
    hardware.run(reservoir, U)
    assert service.circuits_run() == len(U)
    assert sum(job.qpu_seconds > 0 for job in hardware.jobs()) == 2


def test_a_job_that_is_listed_late_is_not_sent_again(hardware, service, reservoir, monkeypatch):
    service.hook = lambda now: now == "after" and 1 / 0
    with pytest.raises(JobError):
        hardware.run(reservoir, U[:3])
    answers = iter([[], [service.job("job000")]])
    monkeypatch.setattr(service, "jobs", lambda **filters: next(answers))
    assert hardware.run(reservoir, U[:3]).job_ids == ("job000",)


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ("failed", "failed"),
        ("cancelled", "was cancelled"),
        ("too long", "max_execution_time"),
        ("lost", "not found"),
        ("empty", "empty"),
    ],
)
def test_a_job_without_outcomes_is_repeated_only_on_request(
    hardware, service, reservoir, state, words
):
    service.states["job000"] = state
    for _ in range(2):
        with pytest.raises(JobError, match=rf"Job job000 .*{words}.*discard\('job000'\)") as caught:
            hardware.run(reservoir, U)
    assert [job.status for job in hardware.jobs()] == ["submitted", "done"]
    with pytest.raises(ValueError, match="has its outcomes"):
        hardware.discard("job001")
    hardware.discard(*caught.value.jobs)
    assert hardware.run(reservoir, U).job_ids == ("job001", "job002")
    assert service.circuits_run() == 9


@pytest.mark.parametrize(
    ("state", "error", "words"),
    [
        ("queued", JobError, "job000 is still queued"),
        ("offline", JobError, "job000 could not be read.*connection"),
        ("interrupt", KeyboardInterrupt, None),
    ],
)
def test_a_job_outlives_the_call(hardware, service, reservoir, state, error, words):
    service.states["job000"] = state
    with pytest.raises(error, match=words):
        hardware.set_params(timeout=0).run(reservoir, U)
    service.states.clear()
    assert hardware.run(reservoir, U).job_ids == ("job000", "job001")
    assert len(service.accepted) == 2


@pytest.mark.parametrize("damage", ["truncate", "edit", "delete"])
def test_a_damaged_record_is_named(hardware, service, reservoir, damage):
    hardware.submit(reservoir, U)
    path = hardware.store / "job-000001.json"
    text = path.read_text()
    if damage == "delete":
        path.unlink()
    else:
        path.write_text(text[:50] if damage == "truncate" else text.replace("job000", "job001"))
    with pytest.raises(StoreError, match=path.name):
        hardware.run(reservoir, U)
    assert len(service.accepted) == 2


def test_damaged_outcomes_are_named_and_can_be_downloaded_again(hardware, service, reservoir):
    expected = hardware.run(reservoir, U).features
    path, other = (hardware.store / f"job-00000{number}.npz" for number in (1, 2))
    whole = path.read_bytes()
    at = whole.index(b"outcomes.npy") + 200
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for content in (b"", whole[:-30], flipped, other.read_bytes()):
        path.write_bytes(content)
        with pytest.raises(StoreError, match=path.name):
            hardware.run(reservoir, U)
    path.unlink()
    assert np.array_equal(hardware.run(reservoir, U).features, expected)
    assert len(service.accepted) == 2


def test_another_store_format_is_refused(hardware, reservoir):
    hardware.submit(reservoir, U[:1])
    path = hardware.store / "job-000001.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 2}))
    with pytest.raises(StoreError, match="format 2"):
        hardware.run(reservoir, U)

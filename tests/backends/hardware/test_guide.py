"""The guide's task on a real account, with the stand-in in the place of IBM's service."""

import re
from pathlib import Path

import qiskit_ibm_runtime

import qiskit_qrc as qrc
from tests.stand_in import random_bits

GUIDE = Path(__file__).parents[3] / "docs" / "hardware.md"


def test_the_block_for_a_real_account_plans_and_runs_the_task(service, tmp_path, monkeypatch):
    text, flags = GUIDE.read_text("utf-8"), re.DOTALL | re.MULTILINE
    setting = re.search(r"^```python\n(.*?)^```", text, flags)[1]
    (block,) = re.findall(r"^```py\n(.*?)^```", text, flags)
    monkeypatch.setattr(qiskit_ibm_runtime, "QiskitRuntimeService", lambda: service.account)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec(compile(setting + block, GUIDE.name, "exec"), namespace)
    hardware, reservoir, past = (namespace[name] for name in ("hardware", "reservoir", "past"))
    assert (hardware.is_simulated, hardware.device.num_qubits) == (False, 156)

    model = qrc.ReservoirForecaster(reservoir, delays=3, strategy="direct", horizon=12)
    plan = hardware.plan(model, past, horizon=12, interval=True)
    assert plan.within_budget
    assert all(each.streamed for each in plan.plans)
    assert sum(each.limit_seconds for each in plan.plans) < hardware.budget == 100
    assert not service.accepted

    service.bits = random_bits
    result = hardware.run(reservoir, [0.2, 0.7])
    assert (result.features.shape, result.job_ids) == ((2, 18), ("job000",))
    assert (tmp_path / "runs" / "chaos" / "job-000001.npz").exists()

"""IBM's own client (IBMBackend, Sampler, RuntimeJobV2) over a service that lives in a folder."""

import json
import zlib
from functools import cache
from pathlib import Path

import numpy as np
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import IBMBackend, QiskitRuntimeService, RuntimeJobV2, fake_provider
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.decoders.executor_sampler.post_processor_v0_1 import (
    sampler_v2_post_processor_v0_1,
)
from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS
from qiskit_ibm_runtime.results import QuantumProgramItemResult, QuantumProgramResult

TOKEN = "secret-token-of-the-account"


@cache
def fake(name="FakeFez"):
    """Return one shared copy of a fake device."""
    return getattr(fake_provider, name)()


class StandInService(QiskitRuntimeService):
    """Accepts encoded jobs, and answers them with a noiseless simulation.

    The base class is never initialised, so this has no account and no connection.

    Attributes:
        states: What the service says of a job, by its id. Others are completed.
        usage: What it charges for each job, or a function of the job; ``None`` is still pending.
        hook: Called with "before" and "after" around the moment at which a job is accepted.
        copies: How many jobs a submission makes, as when the client repeats it after a 5xx.
        sessions: The details of each batch and session, by its id.
    """

    def __init__(self, folder):
        self.folder, self.token = Path(folder), TOKEN
        self.folder.mkdir(exist_ok=True)
        self.states, self.usage, self.hook = {}, None, lambda moment: None
        self.copies, self.sessions, self._read = 1, {}, set()

    def backend(self, name, **options):
        return self.device({"ibm_fez": "FakeFez", "fake_manila": "FakeManilaV2"}[name])

    def device(self, name="FakeManilaV2"):
        device = IBMBackend(fake(name).configuration(), self, self, instance="instance")
        device._properties = fake(name).properties()
        return device

    @property
    def accepted(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("*.json"))]

    def programs(self):
        return [_decode(job["inputs"]) for job in self.accepted]

    def circuits_run(self):
        return sum(item.size() for program in self.programs() for item in program.items)

    def _run(self, program_id, options, inputs, **rest):
        self.hook("before")
        for _ in range(self.copies):
            job_id = f"job{len(list(self.folder.glob('*.json'))):03}"
            job = {"id": job_id, "inputs": inputs, "options": {**options, "backend": None}}
            (self.folder / "partial").write_text(json.dumps(job))
            (self.folder / "partial").replace(self.folder / f"{job_id}.json")
        self.hook("after")
        return self._handle(job_id)

    def job(self, job_id):
        state = self.states.get(job_id)
        if state == "lost":
            raise RuntimeJobNotFound(f"Job not found: {job_id}")
        if state == "offline":
            raise ConnectionError("connection dropped")
        if state == "interrupt":
            raise KeyboardInterrupt
        return self._handle(job_id)

    def jobs(self, *, job_tags, instance, descending, include_mocks):
        found = [job for job in self.accepted if set(job_tags) <= set(job["options"]["job_tags"])]
        return [self._handle(job["id"]) for job in found[:: -1 if descending else 1]]

    def _handle(self, job_id):
        return RuntimeJobV2(None, self, job_id, "executor", self, result_decoder=_Simulate)

    def _get_api_client(self, instance=None):
        return self

    def _accepted(self, job_id):
        return json.loads((self.folder / f"{job_id}.json").read_text())

    # What RuntimeJobV2 and Session ask of their API client.

    def job_get(self, job_id):
        state = self.states.get(job_id, "completed")
        if state == "too long":
            return {"state": {"status": "cancelled", "reason": "Ran too long", "reason_code": 1305}}
        return {"state": {"status": "completed" if state in ("empty", "cut off") else state}}

    def job_results(self, job_id):
        if self.states.get(job_id) == "cut off":
            raise RequestsApiError("connection dropped")
        if job_id in self.states or job_id in self._read:
            return ""
        job = self._accepted(job_id)
        if job["options"]["private"]:
            self._read.add(job_id)
        return json.dumps(job)

    def job_cancel(self, job_id):
        if self.states.get(job_id) not in ("queued", "running"):
            raise RequestsApiError("the job has ended", 409)
        self.states[job_id] = "cancelled"

    def job_metadata(self, job_id):
        usage = self.usage(self._accepted(job_id)) if callable(self.usage) else self.usage
        status = "pending" if usage is None else "complete"
        return {"usage": {"status": status, "qpu_charge_time_seconds": usage}}

    def create_session(self, backend, instance, max_time, mode):
        name = f"session{len(self.sessions)}"
        details = {"backend_name": backend, "max_ttl": max_time, "mode": mode, "state": "active"}
        self.sessions[name] = {"id": name, "accepting_jobs": True, **details}
        return self.sessions[name]

    def close_session(self, session_id):
        self.sessions[session_id]["accepting_jobs"] = False

    def session_details(self, session_id):
        return self.sessions[session_id]


def _decode(inputs):
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[inputs["schema_version"]]
    return converter.decoder(converter.model.model_validate(inputs))[0]


class _Simulate:
    @staticmethod
    def is_applicable(text):
        return True

    @staticmethod
    def decode(text):
        program, items = _decode(json.loads(text)["inputs"]), []
        for index, item in enumerate(program.items):
            seed = zlib.crc32(np.asarray(item.circuit_arguments).tobytes(), index)
            sampler = SamplerV2(
                seed=seed, options={"backend_options": {"method": "density_matrix"}}
            )
            values = item.circuit_arguments if item.circuit.num_parameters else None
            data = sampler.run([(item.circuit, values, program.shots)]).result()[0].data
            bits = {name: array.to_bool_array(order="little") for name, array in data.items()}
            items.append(QuantumProgramItemResult(bits, metadata={}))
        result = QuantumProgramResult(items, None, program.passthrough_data)
        return sampler_v2_post_processor_v0_1(result)

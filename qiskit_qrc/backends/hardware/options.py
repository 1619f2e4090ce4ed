"""The user's runtime options: checked, passed through, and counted in the cost."""

from typing import Any


def sampler_options(given: Any, shots: int) -> Any:
    """Return a checked copy of ``options=`` as the runtime's ``SamplerOptions``."""
    try:
        from qiskit_ibm_runtime.options_models import SamplerOptions
    except ImportError:
        raise ImportError(
            "HardwareBackend needs qiskit-ibm-runtime. Install the extra, with "
            'pip install ".[ibm]" in a clone of qiskit-qrc.'
        ) from None
    try:
        options = SamplerOptions.model_validate({} if given is None else given)
    except ValueError as error:
        raise ValueError(f"options must be SamplerOptions or a dict of them: {error}") from None
    if options.execution.meas_type != "classified" or not options.execution.init_qubits:
        raise ValueError(
            "options must keep execution.meas_type='classified' and execution.init_qubits=True: "
            "features are read from bits, and every window starts from |0…0>."
        )
    if "default_shots" in options.model_fields_set and options.default_shots not in (None, shots):
        raise ValueError(
            f"options has default_shots={options.default_shots}, and the backend has "
            f"shots={shots}. Give the number as shots= only."
        )
    return options.model_copy(deep=True)


def physical_options(options: Any) -> dict[str, Any]:
    """Return the options that can change outcomes, where they differ from their defaults."""
    bookkeeping = {"environment", "max_execution_time", "default_shots", "simulator"}
    return dict(options.model_dump(exclude=bookkeeping, exclude_defaults=True))


def chosen_time_limit(options: Any) -> int | None:
    """Return the user's own ``max_execution_time``, from either of its two places."""
    return options.max_execution_time or options.environment.max_execution_time or None


def executions(options: Any, shots: int) -> tuple[int, int]:
    """Return how many random variants of a circuit the service runs, and their shots in all."""
    from qiskit_ibm_runtime.executor.calculate_twirling_shots import calculate_twirling_shots

    twirling = options.twirling
    if not (twirling.enable_gates or twirling.enable_measure):
        return 1, shots
    variants, each = calculate_twirling_shots(
        shots, twirling.num_randomizations, twirling.shots_per_randomization
    )
    return int(variants), int(variants * each)

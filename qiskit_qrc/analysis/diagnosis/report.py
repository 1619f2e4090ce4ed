"""A diagnosis, as numbers, as text and as HTML."""

import textwrap
from dataclasses import dataclass
from html import escape

import pandas as pd

from ..theory.forgetting import EchoState
from ..theory.free import NoGo


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """The result of :func:`diagnose`. It prints as a report, and shows as a table in a notebook.

    Attributes:
        title: Names the reservoir.
        input_range: The range of the i.i.d. uniform inputs that all figures are for.
        window: The rewinding protocol's window, if there is one.
        noise: The noise that the figures include, in words.
        shots: The shot budget, for each Pauli string and row.
        forgetting: The echo-state test and the forgetting rate.
        capacity: The table of :func:`estimate_capacity`, for exact features.
        capacity_at_shots: The same at the shot budget.
        spacing_ratio: The level-spacing ratio, averaged over draws if the reservoir is random;
            ``None`` if there are too few levels, as below five qubits, or no fixed evolution.
        levels: The number of levels behind it; ``None`` with no fixed evolution.
        no_go: Whether the no-go theorem applies.
        features: The number of features.
        independent_features: The rank of their covariance.
        surviving_features: The number of feature combinations with more signal than shot noise.
        advice: What to change.
    """

    title: str
    input_range: tuple[float, float]
    window: int | None
    noise: str
    shots: int
    forgetting: EchoState
    capacity: pd.DataFrame
    capacity_at_shots: pd.DataFrame
    spacing_ratio: float | None
    levels: int | None
    no_go: NoGo
    features: int
    independent_features: int
    surviving_features: int
    advice: tuple[str, ...] = ()

    @property
    def memory_capacity(self) -> float:
        """The sum of the capacities of degree 1, lag 0 included."""
        return _totals(self.capacity)[0]

    @property
    def nonlinear_capacity(self) -> float:
        """The sum of the capacities of degrees 2 and 3."""
        return _totals(self.capacity)[1]

    @property
    def reach(self) -> int:
        """The longest lag that a readout reconstructs with ``R² ≥ 0.5``; -1 if there is none."""
        return _reach(self.capacity)

    def __repr__(self) -> str:
        def wrap(start: str, text: str) -> str:
            return textwrap.fill(
                text, 100, initial_indent=start, subsequent_indent=" " * len(start)
            )

        findings = [wrap(f"  {name:<14}", text) for name, text in self._findings().items()]
        advice = [wrap("  - ", text) for text in self._advice()]
        return "\n".join([wrap("", self.title), *findings, "What to change", *advice])

    def _repr_html_(self) -> str:
        left = ' style="text-align: left"'
        rows = "".join(
            f"<tr><th{left}>{name}</th><td{left}>{escape(text)}</td></tr>"
            for name, text in self._findings().items()
        )
        advice = "".join(f"<li>{escape(text)}</li>" for text in self._advice())
        # Jupyter would otherwise typeset whatever stands between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f"<table>{rows}</table><p><b>What to change</b></p><ul>{advice}</ul></div>"
        )

    def _advice(self) -> tuple[str, ...]:
        return self.advice or ("Nothing stands out. analysis.tune fits the settings to a task.",)

    def _findings(self) -> dict[str, str]:
        linear, nonlinear = _totals(self.capacity_at_shots)
        low, high = self.input_range
        window = "" if self.window is None else f", window {self.window}"
        return {
            "Inputs": f"one i.i.d. channel, uniform on [{low:g}, {high:g}]{window}, {self.noise}",
            "Forgetting": self._forgetting(),
            "Memory": f"capacity {self.memory_capacity:.1f}, {_recall(self.capacity)}",
            "Nonlinearity": f"capacity {self.nonlinear_capacity:.1f} in degrees 2 and 3",
            "Chaos": self._chaos(),
            "No-go theorem": (
                "applies: no readout can learn the present input times the past"
                if self.no_go
                else f"does not apply: {'; '.join(self.no_go.reasons)}"
            ),
            "Features": f"{self.features} in all, {self.independent_features} independent",
            f"{self.shots:,} shots": (
                f"{self.surviving_features} stand above the noise; nonlinear capacity "
                f"{nonlinear:.1f}; memory capacity {linear:.1f}, {_recall(self.capacity_at_shots)}"
            ),
        }

    def _forgetting(self) -> str:
        time = self.forgetting.memory_time
        if not self.forgetting.rate:
            return "never: part of the start is kept for ever"
        return f"the start fades by a factor of e in {time:,.1f} steps" if time else "at once"

    def _chaos(self) -> str:
        ratio = self.spacing_ratio
        if self.levels is None:
            return "not defined: the step has no fixed evolution whose levels could be counted"
        if ratio is None:
            return "unknown: too few levels for a level-spacing ratio"
        if self.levels < 256:
            return f"unclear: level-spacing ratio {ratio:.2f}, from only {self.levels} levels"
        # Free fermions on five or six qubits give about 0.47, not yet Poisson's 0.39.
        regime = "regular" if ratio < 0.49 else "in the crossover" if ratio < 0.51 else "chaotic"
        return f"{regime}: level-spacing ratio {ratio:.2f} (Poisson 0.39, chaos 0.53 to 0.67)"


def _totals(table: pd.DataFrame) -> tuple[float, float]:
    linear = table["degree"] == 1
    return float(table["capacity"][linear].sum()), float(table["capacity"][~linear].sum())


def _reach(table: pd.DataFrame) -> int:
    return int(max(table["lag"][(table["degree"] == 1) & (table["capacity"] >= 0.5)], default=-1))


def _recall(table: pd.DataFrame) -> str:
    reach = _reach(table)
    beyond = " or beyond" if reach == table["lag"].max() else ""
    return f"reaching lag {reach}{beyond}" if reach >= 0 else "with no input half recovered"

"""The demo's figure."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import qiskit_qrc as qrc

from .experiments import PLAN_ROWS, PLAN_SHOTS, Forecasts

#: The reservoir, the linear model and the other baseline, in the order of ``plot_forecast``.
_COLORS = ("C0", "C1", "0.6")


def draw(
    lorenz: Forecasts,
    sunspots: Forecasts,
    no_go: pd.DataFrame,
    plans: "dict[str, qrc.backends.HardwarePlan] | None",
) -> Figure:
    """Return the figure of the four experiments, or of three if ``plans`` is ``None``."""
    figure = Figure(figsize=(11.5, 5.6), layout="constrained")
    top, bottom = figure.subplots(2, 3, width_ratios=[2.4, 1, 1], gridspec_kw={"hspace": 0.08})

    _draw_series(top[0], lorenz, "Lorenz system, closed loop")
    top[0].set(xlabel="Lyapunov times after the start (seed 0, its median start)", ylabel="x")
    _draw_scores(top[1], lorenz, "Valid time (longer is better)", "Lyapunov times", "{:.1f}")
    _draw_series(bottom[0], sunspots, "Sunspots, one year ahead, on Aer")
    bottom[0].set(xlabel="test years (seed 0)", ylabel="sunspot number")
    _draw_scores(bottom[1], sunspots, "Error (lower is better)", "test NMSE", "{:.3f}")
    _draw_no_go(top[2], no_go)
    if plans is None:
        bottom[2].set_axis_off()
    else:
        _draw_plans(bottom[2], plans)
    for ax in (*top, *bottom):
        ax.spines[["top", "right"]].set_visible(False)
        ax.title.set_fontsize("medium")
        ax.tick_params(labelsize="small")
    return figure


def _draw_series(ax: Axes, result: Forecasts, title: str) -> None:
    qrc.plotting.plot_forecast(result.observed, dict(list(result.forecasts.items())[:2]), ax=ax)
    ax.lines[0].set(marker="", color="0.75", linewidth=3)
    low, high = result.observed.min(), result.observed.max()
    ax.set(title=title, ylim=(low - 0.1 * (high - low), high + 0.3 * (high - low)))
    ax.legend(frameon=False, loc="upper center", ncols=3, fontsize="small")


def _draw_scores(ax: Axes, result: Forecasts, title: str, label: str, form: str) -> None:
    """Draw a bar for each model's mean score, and a dot for each draw of the reservoir."""
    for place, (scores, color) in enumerate(zip(result.scores.values(), _COLORS, strict=True)):
        mean = float(np.mean(scores))
        ax.bar(place, mean, 0.65, color=color)
        if len(scores) > 1:
            ax.plot(place + np.linspace(-0.2, 0.2, len(scores)), scores, ".", color="0.1")
            ax.set_xlabel(f"dots: seeds 0 to {len(scores) - 1}", fontsize="small")
        ax.annotate(
            ("mean\n" if len(scores) > 1 else "") + form.format(mean),
            (place, max(scores)),
            (0, 4),
            textcoords="offset points",
            ha="center",
            fontsize="small",
        )
    names = [name.split(" on ")[0].replace(" ", "\n") for name in result.scores]
    ax.set_xticks(range(len(names)), names)
    ax.set(title=title, ylabel=label, ymargin=0.22)


def _draw_no_go(ax: Axes, scores: pd.DataFrame) -> None:
    places = np.arange(len(scores))
    for shift, column, color in ((-0.2, "exact", "C0"), (0.2, "sampled", "C9")):
        bars = ax.bar(places + shift, scores[column], 0.38, color=color, label=column)
        ax.bar_label(bars, fmt="{:z.2f}", fontsize="small")
    names = [f"{'interacting' if g else 'free fermions'}\ng = {g:g}" for g in scores["g"]]
    ax.set_xticks(places, names)
    ax.set(title="No-go theorem: $z_k z_{k-1}$", ylabel="1 − NMSE", ylim=(-0.12, 1.15))
    ax.legend(frameon=False, loc="upper left", fontsize="small")


def _draw_plans(ax: Axes, plans: "dict[str, qrc.backends.HardwarePlan]") -> None:
    names = [name.replace(" for ", " for\n") for name in plans]
    bars = ax.bar(names, [plan.qpu_seconds for plan in plans.values()], 0.6, color=["C0", "0.6"])
    ax.bar_label(bars, fmt="{:.0f}", fontsize="small")
    ax.set(title="Plan for FakeFez (not run)", ylabel="QPU seconds", ymargin=0.15)
    ax.set_xlabel(f"{PLAN_ROWS} rows, {PLAN_SHOTS} shots", fontsize="small")

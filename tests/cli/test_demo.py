import re
import sys

import numpy as np
import pytest
from matplotlib.image import imread

from qiskit_qrc.cli import main
from qiskit_qrc.demo import experiments


@pytest.fixture
def small(monkeypatch):
    sizes = {"LORENZ_ROWS": 1500, "LORENZ_STARTS": 3, "LORENZ_HORIZON": 200, "PLAN_LINES": 1}
    for name, size in sizes.items():
        monkeypatch.setattr(experiments, name, size)


def numbers(label, text):
    line = re.search(rf"^  {label} +(.*)", text, re.MULTILINE)[1]
    return [float(word) for word in re.findall(r"-?\d[\d.]*(?:e-\d+)?", line)]


def test_the_demo_runs_its_four_experiments(small, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--draws", "2"]) == 0
    _, lorenz, sunspots, no_go, plans, saved = capsys.readouterr().out.split("\n\n")

    assert numbers("quantum reservoir", lorenz)[0] > 3
    assert numbers("cubic model on 2 lags", lorenz)[0] > 3
    assert numbers("linear model on 2 lags", lorenz)[0] < 1

    mean, *seeds, least, greatest = numbers("quantum reservoir", sunspots)
    assert seeds == [0, 1]
    assert least < mean < greatest < 0.25
    assert numbers("linear model on 12 lags", sunspots) == [0.13]
    assert numbers("persistence", sunspots) == [0.379]
    assert "The best here is the linear model" in sunspots

    exact, sampled = numbers("g=0, free fermions", no_go)
    assert exact < 1e-12
    assert abs(sampled) < 0.02
    exact, sampled = numbers("g=0.2, interacting", no_go)
    assert exact > 0.5
    assert abs(exact - sampled) < 0.01

    streamed, rewound = numbers("streamed", plans), numbers("a circuit for each row", plans)
    assert (streamed[0], rewound[0]) == (1, 1000)
    assert rewound[1] > 30 * streamed[1]

    assert str(tmp_path / "qrc-demo.png") in saved
    assert imread(tmp_path / "qrc-demo.png").std() > 0


def test_without_extras_only_the_plan_is_left_out(small, tmp_path, monkeypatch, capsys):
    for name in ("qiskit_ibm_runtime", "reservoirpy", "jax", "distributed"):
        monkeypatch.setitem(sys.modules, name, None)
    assert main(["demo", "--draws", "1", "--out", str(tmp_path)]) == 0
    assert capsys.readouterr().out.count("Left out, since it needs the ibm extra") == 1
    assert (tmp_path / "qrc-demo.png").exists()


def test_a_forecast_is_valid_until_its_first_large_error():
    observed = np.random.default_rng(0).standard_normal((3, 10, 2))
    forecast = observed.copy()
    forecast[0, 4] += 5
    forecast[1, 0] = np.nan
    assert experiments._valid_steps(forecast, observed).tolist() == [4, 0, 10]


@pytest.mark.parametrize("option", [("--draws", "0"), ("--out", "figure.txt")])
def test_a_bad_option_is_refused_before_any_work(option, capsys):
    assert main(["demo", *option]) == 1
    out, error = capsys.readouterr()
    assert not out
    assert error.startswith(f"qrc: {option[0]} must")


def test_an_unwritable_figure_is_a_short_error(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["demo", "--out", str(tmp_path / "file" / "figure.png")]) == 1
    assert capsys.readouterr().err.startswith("qrc: ")

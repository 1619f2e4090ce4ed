import ast
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import qiskit_qrc as qrc
from qiskit_qrc import analysis, paper, targets
from qiskit_qrc.cli import main
from qiskit_qrc.paper import crossover, fig1b, fig1c, figs1, figs2, gue_runs, onset, table_s1
from qiskit_qrc.paper.sampling import sampled_performance


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Reproduce at sizes far below even the quick ones."""
    runs = {"times": {5: 10.6066, 6: 19.8}, "draws": 3, "histories": 2, "washout": 10}
    for module, sizes in {
        gue_runs: runs,
        figs1: runs,
        fig1b: {"draws": {5: 2}, "length": 2000},
        fig1c: {"qubits": 3, "lengths": [50, 2000], "draws": 3},
        figs2: {"times": [2.0], "length": 300, "draws": 2},
        crossover: {"qubits": 3, "draws": 2},
        onset: {"qubits": 3, "window": 3},
    }.items():
        monkeypatch.setattr(module, "QUICK", sizes)

    def reproduce(name):
        result = paper.reproduce(name, tmp_path, quick=True, n_jobs=1)
        assert (tmp_path / f"{name}_quick.png").stat().st_size > 5000
        assert pd.read_csv(tmp_path / f"{name}_quick.csv").shape == result.table.shape
        assert isinstance(result.figure, Figure)
        assert "not the paper's sizes" in result.figure.get_suptitle()
        return result.table

    return reproduce


def test_gue_reservoirs_keep_half(run):
    assert run("fig1a")["ratio"].dropna().between(0.45, 0.55).all()
    assert run("figs1")["ratio"].mean() == pytest.approx(0.5, abs=0.01)
    assert run("fig1b")["factor"].between(0.3, 0.6).all()
    assert run("table_s1")["mean_retention"].between(0.498, 0.5).all()


@pytest.mark.parametrize("row", table_s1.PAPER.to_dict("records")[:3])
def test_mean_retention_is_that_of_table_s1(row):
    qubits = row["qubits"]
    spectra = [np.linalg.eigvalsh(qrc.hamiltonians.gue_matrix(qubits, seed=s)) for s in range(64)]
    mean = analysis.gue_retention(spectra, gue_runs.TIMES[qubits])
    assert mean == pytest.approx(row["paper_mean_retention"], abs=5e-5)


def test_free_reservoirs_remember_but_cannot_multiply(run):
    short, long = run("fig1c")["mean"]
    assert short < long == pytest.approx(0, abs=0.02)
    assert run("figs2").query("lag == 1")["mean"].max() < 0.1
    np.testing.assert_allclose(run("onset").query("theta < 1.1e-4")["ratio"], [1, 1], atol=0.01)


def test_crossover(run):
    table = run("fig2").set_index(["g", "lag"])["mean"]
    assert table[0.0].max() < 1e-15
    moments = [qrc.ExactMoments(qrc.SYKReservoir(3, math.inf, seed=seed)) for seed in (0, 1)]
    expected = np.mean([each.performance(targets.centered_product(4)) for each in moments])
    assert table[math.inf, 4] == pytest.approx(expected, rel=1e-3)
    assert (run("bound_ratios")["ratio"] >= 1).all()
    scan = run("penalty_scan").query("g == 0.2 and lag == 4")["mean"]
    assert len(scan) == 4
    assert scan.is_monotonic_decreasing


def test_sampled_performance_uses_the_raw_penalty():
    reservoir, target = qrc.GUEReservoir(3), targets.delay(1)
    exact = qrc.ExactMoments(reservoir).performance(target, 1e-2)
    assert sampled_performance(reservoir, [target], 5000, 1e-2, 0) == pytest.approx(exact, abs=0.02)


@pytest.mark.usefixtures("run")
def test_command_prints_the_papers_value_beside_ours(tmp_path, capsys):
    assert main(["reproduce", "bound_ratios", "--quick", "--jobs=1", f"--out={tmp_path}"]) == 0
    printed = capsys.readouterr().out
    assert "smaller than the paper's" in printed
    ours = pd.read_csv(tmp_path / "bound_ratios_quick.csv")["ratio"][0]
    assert printed.split("τ = 4")[1].split()[:2] == ["1.33", f"{ours:.2f}"]


def test_an_unknown_name_is_refused_before_any_work(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["reproduce", "fig2", "fig9", f"--out={tmp_path / 'new'}"])
    assert "'fig9' is not one of fig1a" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_figures_import_public_names_only():
    for path in Path(paper.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level < 2
                assert "._" not in (node.module or "")

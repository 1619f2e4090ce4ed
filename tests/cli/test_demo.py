import re

from matplotlib.image import imread

from qiskit_qrc.cli import main


def test_the_demo_forecasts_and_proves_the_no_go(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    text = capsys.readouterr().out

    def numbers(label):
        return [float(word) for word in re.search(rf"  {label} +(.*)", text)[1].split()]

    assert numbers("quantum reservoir")[0] < 0.2
    assert numbers("linear model on 12 lags")[0] < 0.2
    assert numbers("persistence") == [0.379]
    exact, sampled = numbers("g=0, free fermions")
    assert exact < 1e-12
    assert abs(sampled) < 0.02
    exact, sampled = numbers("g=0.2, interacting")
    assert exact > 0.5
    assert abs(exact - sampled) < 0.01
    assert str(tmp_path / "qrc-demo.png") in text
    assert imread(tmp_path / "qrc-demo.png").std() > 0


def test_an_unwritable_figure_is_a_short_error(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["demo", "--out", str(tmp_path / "file" / "figure.png")]) == 1
    assert capsys.readouterr().err.startswith("qrc: ")

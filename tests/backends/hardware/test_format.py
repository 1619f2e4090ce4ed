"""A store of format 1, as it was released. It must open for ever, so never write it anew."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import qiskit_qrc as qrc

RELEASED = Path(__file__).with_name("format_1")
INPUTS = [0.25, 0.5, 0.5, 0.5]
#: Reservoirs and settings: matchings with a calibration and options, then one-qubit bases.
EXPERIMENTS = {
    "brickwork": (
        qrc.BrickworkReservoir(3, layers=1, virtual_nodes=2, seed=0),
        {"correct_readout": True, "options": {"execution": {"rep_delay": 5e-4}}},
    ),
    "free": (qrc.SYKReservoir(2, g=0, seed=0, observables=["XY", "IY", "ZZ"]), {}),
}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_released_store_gives_its_features_at_no_cost(hardware, service, name):
    shutil.copytree(RELEASED, hardware.store)
    reservoir, settings = EXPERIMENTS[name]
    result = hardware.set_params(shots=128, **settings).run(reservoir, INPUTS)
    assert not service.accepted
    assert result.features == pytest.approx(np.loadtxt(RELEASED / f"{name}.txt"), abs=1e-6)
    exact = qrc.DirectBackend(window=2).run(reservoir, INPUTS).features
    assert np.abs((result.features - exact) / result.standard_errors).max() < 4

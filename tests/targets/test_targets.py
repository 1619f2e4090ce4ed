import pickle

import numpy as np
import pytest

from qiskit_qrc import targets

U = np.random.default_rng(0).random(9)
Z = U - 0.5


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (targets.delay(0), U),
        (targets.delay(0) ** 2 / 4, U**2 / 4),
        (targets.delay(3), U[:-3]),
        (targets.raw_product(1), U[1:] * U[:-1]),
        (targets.centered_product(4), Z[4:] * Z[:-4]),
        (targets.centered_product(1, 3), Z[3:] * Z[2:-1] * Z[:-3]),
        (targets.centered_product([1, 3]), Z[3:] * Z[2:-1] * Z[:-3]),
        (targets.product({0: np.sin, 2: np.exp}), np.sin(U[2:]) * np.exp(U[:-2])),
        (targets.legendre({0: 1, 1: 2}), 2 * Z[1:] * (6 * Z[:-1] ** 2 - 0.5)),
        (targets.legendre({1: 1}, interval=(0.25, 0.75)), 4 * Z[:-1]),
        ((1 - 2 * targets.delay(1)) * targets.delay(0) + 3, (1 - 2 * U[:-1]) * U[1:] + 3),
    ],
    ids=repr,
)
def test_a_target_evaluates_on_a_series(target, expected):
    for copy, series in ((target, U), (pickle.loads(pickle.dumps(target)), U[:, None].tolist())):
        values = copy(series)
        assert values.shape == U.shape
        np.testing.assert_allclose(values[target.max_lag :], expected, atol=1e-15)


def test_inputs_before_the_start_are_one_half():
    np.testing.assert_array_equal(targets.delay(20)(U), 0.5)


def test_a_target_reads_its_channel():
    np.testing.assert_array_equal(targets.delay(0, channel=1)(np.column_stack([Z, U])), U)
    with pytest.raises(ValueError, match="needs 2 channels"):
        targets.delay(0, channel=1)(U)


@pytest.mark.parametrize(
    "make",
    [
        lambda: targets.delay(-1),
        lambda: targets.centered_product(0),
        lambda: targets.centered_product(),
        lambda: targets.centered_product(2, 2),
        lambda: targets.product({1: 3}),
        lambda: targets.product({1: lambda u: u[:2]})(U),
        lambda: targets.legendre([1, 2]),
    ],
)
def test_bad_targets_are_named(make):
    with pytest.raises(ValueError, match=r"[Ll]ag|degrees"):
        make()

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.interpolate import CubicSpline

from qiskit_qrc import datasets, targets

seeds = st.integers(0, 2**32)
GENERATORS = [
    datasets.narma,
    datasets.delayed_memory,
    datasets.parity,
    datasets.mackey_glass,
    datasets.lorenz,
    datasets.henon,
]


def past(values, lag):
    return np.concatenate([np.zeros(lag), values])[: len(values)]


def narma_right_side(u, y, order):
    total = sum(past(y, lag) for lag in range(1, order + 1))
    return past(y, 1) * (0.3 + 0.05 * total) + 1.5 * past(u, order - 1) * u + 0.1


@given(st.integers(1, 300), st.integers(3, 30), seeds)
def test_narma_obeys_its_equation(steps, order, seed):
    X, y = datasets.narma(steps, order, seed=seed)
    assert (X.shape, y.shape) == ((steps, 1), (steps,))
    expected = narma_right_side(X[:, 0], y, order)
    np.testing.assert_allclose(y, np.tanh(expected) if order > 10 else expected, rtol=1e-12)


def test_narma2_is_the_customary_second_order_system():
    X, y = datasets.narma(200, 2)
    expected = 0.4 * past(y, 1) + 0.4 * past(y, 1) * past(y, 2) + 0.6 * X[:, 0] ** 3 + 0.1
    np.testing.assert_allclose(y, expected, rtol=1e-12)


def test_narma_inputs_are_the_seeds_uniform_numbers():
    expected = np.random.default_rng(0).uniform(0, 0.5, 5100)
    np.testing.assert_array_equal(datasets.narma(5100)[0][:, 0], expected)


@pytest.mark.parametrize("seed", [75, 83])
def test_narma_neither_diverges_nor_ends_on_the_way_to_it(seed):
    u, y = np.random.default_rng(seed).uniform(0, 0.5, 3200), [0.0] * 10
    for k in range(len(u)):
        y.append(y[-1] * (0.3 + 0.05 * sum(y[-10:])) + 1.5 * u[k] * u[k - 9] * (k >= 9) + 0.1)
        if y[-1] > 1.5:
            break
    assert y[-1] > 1.5
    for steps in (k, k + 500):
        X, safe = datasets.narma(steps, seed=seed)
        assert safe.max() < 1.2
        np.testing.assert_allclose(safe, narma_right_side(X[:, 0], safe, 10), rtol=1e-12)


@given(st.integers(0, 20), seeds)
def test_delayed_memory_is_the_delay_target(lag, seed):
    X, y = datasets.delayed_memory(50, lag, seed=seed)
    np.testing.assert_array_equal(y[lag:], targets.delay(lag)(X)[lag:])
    assert not np.shares_memory(X, y)


@given(st.integers(1, 8), seeds)
def test_parity_is_the_exclusive_or_of_the_last_bits(bits, seed):
    X, y = datasets.parity(60, bits, seed=seed)
    windows = np.lib.stride_tricks.sliding_window_view(X[:, 0].astype(int), bits)
    np.testing.assert_array_equal(y[bits - 1 :], np.bitwise_xor.reduce(windows, axis=1))
    assert set(X.flat) == {0, 1}


@pytest.mark.parametrize("delay", [17, 30])
def test_mackey_glass_agrees_with_an_adaptive_solver(delay):
    x = datasets.mackey_glass(150, delay)
    history = CubicSpline(np.arange(150), x)

    def slope(t, value):
        return 0.2 * history(t - delay) / (1 + history(t - delay) ** 10) - 0.1 * value

    times = np.arange(50, 150)
    solved = solve_ivp(slope, (50, 149), [x[50]], t_eval=times, rtol=1e-8, atol=1e-10).y[0]
    np.testing.assert_allclose(x[50:], solved, atol=2e-4)
    assert x.std() > 0.15


def lorenz_slope(_, point):
    x, y, z = point
    return [10 * (y - x), 28 * x - x * z - y, x * y - 8 * z / 3]


@pytest.mark.parametrize("dt", [0.02, 0.25])
def test_lorenz_agrees_with_another_solver(dt):
    times = np.arange(0, 3, dt)
    path = datasets.lorenz(len(times), dt, seed=3)
    solved = solve_ivp(lorenz_slope, (0, 3), path[0], "DOP853", times, rtol=1e-12, atol=1e-12)
    np.testing.assert_allclose(path, solved.y.T, atol=1e-6)


def test_lorenz_has_the_stated_lyapunov_exponent():
    dt = 0.005
    path = datasets.lorenz(100_000, dt)
    x, y, z = ((path[1:] + path[:-1]) / 2).T
    one = np.ones_like(x)
    rows = [[-10 * one, 10 * one, 0 * one], [28 - z, -one, -x], [y, x, -8 / 3 * one]]
    half = dt / 2 * np.moveaxis(np.array(rows), -1, 0)
    tangent, growth = np.ones(3), 0.0
    for row, step in enumerate(np.linalg.solve(np.eye(3) - half, np.eye(3) + half)):
        tangent = step @ tangent
        if row % 1000 == 998:
            growth += np.log(np.linalg.norm(tangent))
            tangent /= np.linalg.norm(tangent)
    assert growth / 500 == pytest.approx(datasets.LORENZ_LYAPUNOV, abs=0.04)


@given(seeds)
def test_henon_obeys_its_map_on_the_attractor(seed):
    x = datasets.henon(200, seed=seed)
    np.testing.assert_allclose(x[2:], 1 - 1.4 * x[1:-1] ** 2 + 0.3 * x[:-2], atol=1e-14)
    assert 1 < np.abs(x).max() < 1.29


@pytest.mark.parametrize("generator", GENERATORS)
def test_the_seed_alone_picks_the_series(generator):
    def series(steps, seed):
        made = generator(steps, seed=seed)
        return np.column_stack(made) if isinstance(made, tuple) else made

    np.testing.assert_array_equal(series(30, 1), series(50, 1)[:30])
    assert not np.allclose(series(30, 1), series(30, 2))


@pytest.mark.parametrize("generator", GENERATORS)
def test_bad_sizes_are_refused(generator):
    for steps in (0, 2.5, "10"):
        with pytest.raises(ValueError, match="steps must be an integer"):
            generator(steps)
    with pytest.raises(MemoryError, match="Ask for fewer"):
        generator(10**14)

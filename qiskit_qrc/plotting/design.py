"""The learning curve of a design."""

import pandas as pd
from matplotlib.axes import Axes

from ._axes import axes_or_new, check_table, legend


def plot_learning_curve(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the training and the validation NMSE against the round, with a dot on the best.

    Args:
        curve: The ``curve`` of what ``analysis.design`` returns.
        ax: Where to draw; ``None`` makes a figure.

    Examples:
        >>> import matplotlib.pyplot as plt
        >>> import pandas as pd
        >>> from qiskit_qrc import plotting
        >>> curve = pd.DataFrame({"round": [0, 9], "training": [1, 0.1], "validation": [1, 0.2]})
        >>> ax = plotting.plot_learning_curve(curve)
        >>> plt.close(ax.figure)
    """
    names = ["training", "validation"]
    check_table(curve, ["round", *names], "analysis.design(...).curve")
    ax, best = axes_or_new(ax), curve.iloc[curve["validation"].argmin()]
    lines = [ax.semilogy(curve["round"], curve[name])[0] for name in names]
    ax.plot(best["round"], best["validation"], "o", color=lines[-1].get_color())
    legend(ax, lines, names)
    ax.set(xlabel="round", ylabel="NMSE")
    return ax

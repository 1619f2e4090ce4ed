"""The classifier's accuracy on JapaneseVowels (Kudo, Toyama and Shimbo, 1999).

Settings are chosen by cross-validation on the 270 training sequences. Each uses four 6-qubit
reservoirs and 264 features. The 370 test sequences score the chosen one, over five sets of draws.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from reservoirpy.datasets import japanese_vowels
from reservoirpy.nodes import Reservoir
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import qiskit_qrc as qrc

Split = tuple[list[np.ndarray], np.ndarray]


def read_ts(path: Path) -> Split:
    """Read a file of the UEA archive: a line a sequence, channels and label parted by colons."""
    lines = [line.split(":") for line in path.read_text().partition("@data")[2].split()]
    series = [np.loadtxt(line[:-1], delimiter=",").T for line in lines]
    return series, np.array([line[-1] for line in lines])


def load(folder: Path | None) -> tuple[Split, Split]:
    if folder is not None:
        return tuple(read_ts(folder / f"JapaneseVowels_{part}.ts") for part in ("TRAIN", "TEST"))
    X_train, X_test, y_train, y_test = japanese_vowels(one_hot_encode=False)
    return (X_train, np.ravel(y_train)), (X_test, np.ravel(y_test))


def model(seed: int, shots: int | None = None, **settings) -> qrc.ReservoirClassifier:
    """Return a classifier on the draws of set ``seed``. Set 0 is the default's."""
    classifier = qrc.ReservoirClassifier(backend=qrc.DirectBackend(shots=shots, seed=seed))
    return classifier.set_params(reservoir__seed=seed, **settings)


def choose(train: Split, shots: int | None, linear: bool) -> dict:
    """Return the settings with the least cross-validated log loss."""
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    grid = [
        {"input_range": span, "reservoir__time": time, "linear": linear}
        for span, time in product([(0.25, 0.75), (0, 1)], [0.35, 0.7, 1.4])
    ]

    def loss(settings: dict) -> float:
        chances = cross_val_predict(
            model(0, shots, **settings), *train, cv=folds, method="predict_proba"
        )
        return log_loss(train[1], chances)

    return min(grid, key=loss)


def echo_state(seed: int):
    """Return the features of an untuned echo state network, each sequence from rest."""
    network = Reservoir(264, lr=0.5, sr=0.9, seed=seed)
    network.initialize(np.zeros((1, 12)))

    def features(rows: np.ndarray) -> np.ndarray:
        network.reset()
        return network.run(rows)

    return features


def pooled_ridge(features, train: Split, test: Split) -> float:
    """Return the test accuracy of a ridge classifier on each sequence's mean features."""
    fit, held = ([features(rows).mean(axis=0) for rows in split[0]] for split in (train, test))
    return RidgeClassifierCV(np.logspace(-6, 2, 17)).fit(fit, train[1]).score(held, test[1])


def accuracies(train: Split, test: Split) -> pd.DataFrame:
    rows = {}
    for shots in (None, 10_000):
        candidates = {"default": {}, "default, linear=False": {"linear": False}}
        candidates["chosen, linear=False"] = choose(train, shots, linear=False)
        for name, settings in candidates.items():
            scores = [model(seed, shots, **settings).fit(*train).score(*test) for seed in range(5)]
            rows[shots or "exact", name] = np.mean(scores), min(scores), max(scores), settings
    for name, maps in {
        "ridge on the channels' means": [lambda rows: rows],
        "echo state network, 264 units": [echo_state(seed) for seed in range(5)],
    }.items():
        scores = [pooled_ridge(features, train, test) for features in maps]
        rows["classical", name] = np.mean(scores), min(scores), max(scores), {}
    return pd.DataFrame(rows, index=["mean", "least", "most", "settings"]).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        help="holds JapaneseVowels_TRAIN.ts and _TEST.ts; by default reservoirpy downloads them",
    )
    print(accuracies(*load(parser.parse_args().folder)).to_string(float_format="{:.4f}".format))

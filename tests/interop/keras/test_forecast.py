"""configs/weather.yaml, beside the same model in Keras. Run with -s to see the scores."""

import shutil
import sys

import keras
import numpy as np
from harness import ROOT, rankflow, run
from keras import layers
from training import read_group, summary

SEEDS = (1, 2, 3)


def error(forecast, highs):
    return float(np.sqrt(np.mean((forecast - highs) ** 2)))


def score_of_ours(seed):
    rankflow("train", "weather.yaml", "--set", f"seed={seed}", "--out", f"runs/{seed}")
    return summary(f"runs/{seed}")["metrics"]["val_rmse"]


def score_of_keras(seed, train, held_out):
    keras.utils.set_random_seed(seed)
    normalize = layers.Normalization()
    normalize.adapt(train["past"])
    model = keras.Sequential([normalize, layers.LSTM(32), layers.Dense(7), layers.Rescaling(7, 16)])
    model.compile(keras.optimizers.Adam(0.003), "mse")
    model.fit(train["past"], train["highs"], batch_size=32, epochs=10, verbose=0)
    return error(model(held_out["past"]).numpy(), held_out["highs"])


def test_the_forecast_is_as_good_as_in_keras():
    shutil.copy(ROOT / "configs/weather.yaml", ".")
    run(sys.executable, ROOT / "configs/prepare_data.py", "weather", "--out", "data")
    train, held_out = (read_group(f"data/weather-{s}.h5", "/") for s in ("train", "validation"))
    unchanged = error(held_out["past"][:, -1:, 1], held_out["highs"])
    ours = [score_of_ours(seed) for seed in SEEDS]
    theirs = [score_of_keras(seed, train, held_out) for seed in SEEDS]
    print(f"RMSE {np.round(ours, 2)}; Keras {np.round(theirs, 2)}; the last high {unchanged:.2f}")
    assert np.mean(ours) <= 1.03 * np.mean(theirs)
    assert np.mean(ours) < 0.9 * unchanged

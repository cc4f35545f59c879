"""configs/fortunes.yaml, beside the same model in Keras. Run with -s to see the scores."""

import csv
import re
import shutil
import sys
from collections import Counter

import keras
import numpy as np
from harness import ROOT, rankflow, run
from keras import layers
from training import summary

SEEDS = (1, 2, 3)


def read(split):
    with open(f"data/fortunes-{split}.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    texts = [re.findall(r"\w+(?:'\w+)*|[^\s\0-\x1f]", row["text"].lower())[:100] for row in rows]
    return texts, np.unique([row["topic"] for row in rows], return_inverse=True)[1]


def score_of_ours(seed):
    rankflow("train", "fortunes.yaml", "--threads=1", f"--set=seed={seed}", "--out", f"runs/{seed}")
    return summary(f"runs/{seed}")["metrics"]["val_accuracy"]


def score_of_keras(seed, train, held_out):
    counts = Counter(word for text in train[0] for word in text)
    id_of = {word: i for i, word in enumerate((w for w in counts if counts[w] >= 2), start=2)}

    def encode(texts):
        ids = [[id_of.get(word, 1) for word in text] for text in texts]
        return keras.utils.pad_sequences(ids, 100, padding="post")

    keras.utils.set_random_seed(seed)
    table = layers.Embedding(len(id_of) + 2, 32, mask_zero=True)
    model = keras.Sequential(
        [table, layers.Dropout(0.5), layers.GlobalAveragePooling1D(), layers.Dense(4)]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.005), loss)
    model.fit(encode(train[0]), train[1], batch_size=32, epochs=10, verbose=0)
    return float(np.mean(model(encode(held_out[0])).numpy().argmax(1) == held_out[1]))


def test_the_topics_are_as_right_as_in_keras():
    shutil.copy(ROOT / "configs/fortunes.yaml", ".")
    run(sys.executable, ROOT / "configs/prepare_data.py", "fortunes", "--out", "data")
    train, held_out = read("train"), read("validation")
    commonest = np.bincount(held_out[1]).max() / len(held_out[1])
    ours = [score_of_ours(seed) for seed in SEEDS]
    theirs = [score_of_keras(seed, train, held_out) for seed in SEEDS]
    print(f"accuracy {np.round(ours, 3)}; Keras {np.round(theirs, 3)}; one topic {commonest:.3f}")
    assert np.mean(ours) >= np.mean(theirs) - 0.02
    assert np.mean(ours) > commonest + 0.25

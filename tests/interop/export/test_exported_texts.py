"""Exported models of text, fed with ids as their signatures say."""

import os
from pathlib import Path

import numpy as np
import pytest
from exported import NOISE, dense, export, layer, predictions
from harness import run
from mirror import write_csv
from runtimes import assert_close, check_graphdef, check_onnx
from training import train, write_config

TABLE = layer("embedding", "e", input="text", output_dim=8, embeddings_initializer=NOISE)


def train_on(path, text, layers, target):
    config = {"data": {"train": path}, "inputs": {"text": {"type": "text", **text}}}
    loss = {"type": "softmax_cross_entropy", "target": target}
    write_config(config | {"model": [TABLE, *layers], "loss": loss, "optimizer": "adam"})
    train()
    (described,) = export("model.onnx")["inputs"]
    first = described["first_id"]
    return described, {name: i for i, name in enumerate(described["vocabulary"], first)}


@pytest.mark.short
def test_a_language_model_equals_predict():
    text = "".join(np.random.default_rng(0).choice(list("abé \n"), 161))
    Path("t.txt").write_text(text)
    block = layer("transformer_block", num_heads=2, causal=True)
    layers = ["position_embedding", block, layer("dense", tie="e")]
    described, id_of = train_on("t.txt", {"tokens": "characters", "window": 8}, layers, "text")
    assert described["tokens"] == "characters"
    feeds = {"text": np.array([id_of[c] for c in text[:160]]).reshape(20, 8)}
    want = predictions(data="t.txt")
    check_onnx(feeds, want)
    check_graphdef(feeds, want)


def test_a_classifier_equals_predict():
    texts = ["Good film", "", "bad bad film", "good"]
    write_csv("t.csv", [["text", "y"], *([text, i % 2] for i, text in enumerate(texts))])
    layers = [layer("transformer_block", num_heads=2), "global_avg_pool1d", dense("logits", 2)]
    described, id_of = train_on("t.csv", {}, layers, "y")
    assert described["lowercase"]
    lengths = np.array([len(text.split()) for text in texts])
    ids = [id_of[word] for word in " ".join(texts).lower().split()]
    np.savez("feeds.npz", text=ids, text_spans=np.stack([lengths.cumsum() - lengths, lengths], 1))
    script = Path(__file__).with_name("run_onnx.py")
    run(os.environ["ONNX_PYTHON"], script, "model.onnx", "feeds.npz", "got.npz", 100)
    assert_close(np.load("got.npz")["100"], predictions(data="t.csv"))

"""Published models as ONNX, against their own runtime. It downloads 750 MB."""

import shutil

import h5py
import numpy as np
import pytest
import torch
from harness import rankflow
from torch import nn
from torch.nn import functional
from training import RUN, log, train, write_config, write_h5

hub, onnxruntime, _ = map(pytest.importorskip, ("huggingface_hub", "onnxruntime", "onnxscript"))
pytestmark = pytest.mark.filterwarnings("ignore")
BATCH, STEPS, LENGTH = 4, 10, 12


def run(path, feeds, fetch):
    flags = []
    for name, value in feeds.items():
        np.save(f"{name}.npy", value)
        flags += ["--feed", f"{name}={name}.npy"]
    rankflow("run", path, *flags, "--fetch", fetch, "--output", "out.h5")
    with h5py.File("out.h5") as file:
        return file[fetch][()]


def check(got, want):
    error = np.abs(got - np.asarray(want)).max()
    print(f"they differ by at most {error:.1e}")
    assert error < 1e-3


class Logits(nn.Module):
    def __init__(self, model, **options):
        super().__init__()
        self.model, self.options = model, options

    def forward(self, ids):
        return self.model(ids, **self.options).logits


def resnet():
    timm, count = pytest.importorskip("timm"), BATCH * STEPS
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    return model, torch.randn(count, 3, 96, 96), torch.randint(1000, (count,))


def distilbert():
    kind = pytest.importorskip("transformers").AutoModelForSequenceClassification
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = kind.from_pretrained(name, dropout=0, attention_dropout=0, seq_classif_dropout=0)
    ids = torch.randint(1000, 20000, (BATCH * STEPS, LENGTH))
    return Logits(model), ids, ids[:, 0] % 2


def distilgpt2():
    kind = pytest.importorskip("transformers").AutoModelForCausalLM
    model = kind.from_pretrained("distilbert/distilgpt2", attn_pdrop=0, embd_pdrop=0, resid_pdrop=0)
    ids = torch.randint(20000, (BATCH * STEPS, LENGTH + 1))
    return Logits(model, use_cache=False), ids[:, :-1], ids[:, 1:]


# At 1e-4, PyTorch's own ResNet ends 5e-3 apart in float32 and in float64.
@pytest.mark.parametrize(("load", "rate"), [(resnet, 1e-5), (distilbert, 1e-4), (distilgpt2, 1e-4)])
def test_it_predicts_and_fine_tunes_as_in_pytorch(load, rate):
    torch.manual_seed(0)
    model, x, y = load()
    names = {"input_names": ["x"], "output_names": ["logits"]}
    torch.onnx.export(model.eval(), (x[:2],), "m.onnx", **names)
    with torch.no_grad():
        check(run("m.onnx", {"x": x[:2]}, "logits"), model(x[:2]))

    names["dynamic_shapes"] = ({0: "batch"},)
    torch.onnx.export(model.train(), (x[:2],), "m.onnx", optimize=False, **names)
    write_h5("train.h5", {"x": x, "y": y})
    write_config(
        {
            "data": {"train": "train.h5"},
            "model": {"graph": "m.onnx", "inputs": ["x"], "output": "logits"},
            "loss": {"type": "softmax_cross_entropy", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": rate},
            "train": {"batch_size": BATCH, "epochs": 1, "shuffle": False, "log_every": 1},
        }
    )
    optimizer, losses = torch.optim.SGD(model.parameters(), rate), []
    for inputs, labels in zip(x.split(BATCH), y.split(BATCH), strict=True):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    with torch.no_grad():
        tuned = model.eval()(x[:2])
    del model, optimizer, loss

    train("--workers 2 --ps 1")
    check(list({line["step"]: line["loss"] for line in log() if "loss" in line}.values()), losses)
    rankflow("export", RUN, "--output", "back.onnx")
    shutil.rmtree(RUN)
    check(run("back.onnx", {"x": x[:2]}, "logits"), tuned)


def test_minilm_as_it_is_published():
    path = hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ids = np.random.default_rng(0).integers(1000, 20000, (3, 16))
    mask = (np.arange(16) < [[16], [9], [4]]).astype("i8")
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
    want = onnxruntime.InferenceSession(path).run(["last_hidden_state"], feeds)[0]
    check(run(path, feeds, "last_hidden_state"), want)

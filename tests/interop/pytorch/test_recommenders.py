"""The models of docs/recommenders.md, trained beside the same models in PyTorch in float64."""

import fnmatch
import json

import numpy as np
import pytest
import torch
import yaml
from exported import NOISE, predictions
from harness import rankflow
from recommenders import CONFIGS, write_data
from reference import ftrl, stateless_uniform
from torch.nn import functional
from training import RUN, log, train, weights, write_config

BATCH, COUNT, EPOCHS = 31, 9 * 31 + 1, 3  # uneven shares, and a last batch that one worker lacks
START = "runs/start"
CATEGORY_TABLES = {  # by file: each table, and the layer that shows its ids
    "clicks.csv": {"fields": "fields", "name_weights": "fields", "wide": "fields"},
    "views.csv": {"users": "users", "items": "items"},
}


def dense(w, name, x):
    return x @ w[f"{name}/kernel"] + w[f"{name}/bias"]


def logs(batch):
    return batch["counts"].double().relu().log1p()


def click_loss(logits, labels):
    return functional.binary_cross_entropy_with_logits(logits[:, 0], labels.double())


def pair_products(vectors):
    rows, columns = torch.tril_indices(vectors.shape[1], vectors.shape[1], -1)
    return (vectors[:, rows] * vectors[:, columns]).sum(2)


def dlrm(w, batch, _):
    bottom = dense(w, "bottom_2", dense(w, "bottom_1", logs(batch)).relu()).relu()
    pairs = pair_products(torch.cat([bottom[:, None], w["fields/embeddings"][batch["fields"]]], 1))
    top = dense(w, "top", torch.cat([bottom, pairs], 1)).relu()
    return click_loss(dense(w, "click", top), batch["label"])


def all_features(w, batch):
    return torch.cat([logs(batch), w["fields/embeddings"][batch["fields"]].flatten(1)], 1)


def dcn(w, batch, _):
    x = x0 = all_features(w, batch)
    for i in range(3):
        x = x0 * dense(w, f"crossed/{i}", x @ w[f"crossed/{i}/projection/kernel"]) + x
    return click_loss(dense(w, "click", dense(w, "deep", x).relu()), batch["label"])


def deepfm(w, batch, _):
    boundaries = torch.tensor([1, 2, 4, 8, 16, 64, 256])
    bins = torch.bucketize(batch["counts"], boundaries, right=True) + 8 * torch.arange(13)
    names = batch["fields"]
    logits = w["bin_weights/embeddings"][bins].sum(1) + w["name_weights/embeddings"][names].sum(1)
    vectors = torch.cat([w["bin_fields/embeddings"][bins], w["fields/embeddings"][names]], 1)
    logits = logits + pair_products(vectors).sum(1, keepdim=True)
    logits = logits + dense(w, "deep", dense(w, "hidden", vectors.flatten(1)).relu())
    return click_loss(logits, batch["label"])


def wide_and_deep(w, batch, _):
    deep = dense(w, "deep", dense(w, "hidden", all_features(w, batch)).relu())
    return click_loss(w["wide/embeddings"][batch["fields"]].sum(1) + deep, batch["label"])


def history(w, batch, _):
    def heads(part, x):
        return dense(w, f"attended/{part}", x).unflatten(2, (2, 8)).transpose(1, 2)

    item, seen = (w["items/embeddings"][batch[name]] for name in ("item", "history"))
    is_real = (batch["history"] >= 0)[:, None, None]
    pooled = functional.scaled_dot_product_attention(
        heads("query", item[:, None]), heads("key", seen), heads("value", seen), is_real
    )
    interest = dense(w, "attended/attention_output", pooled.flatten(1))
    shared = dense(w, "shared", torch.cat([item, interest, item * interest], 1)).relu()
    spend = dense(w, "spend", shared)[:, 0]
    errors = functional.huber_loss(spend, batch["amount"].double(), reduction="none")
    clicks = click_loss(dense(w, "clicks", shared), batch["clicked"])
    return clicks + 0.3 * (errors * batch["clicked"]).mean()


def tower_scores(w, batch):
    query = dense(w, "user_tower", w["users/embeddings"][batch["users"]])
    candidate = dense(w, "item_tower", w["items/embeddings"][batch["items"]])
    scores = functional.normalize(query) @ functional.normalize(candidate).T / 0.1
    repeats = (batch["items"][:, None] == batch["items"]).fill_diagonal_(False)
    return scores.masked_fill(repeats, -torch.inf)


def towers(w, batch, _):
    return functional.cross_entropy(tower_scores(w, batch), torch.arange(len(batch["items"])))


def item_scores(w, batch):
    is_real = (batch["history"] >= 0)[..., None]
    seen = (w["seen/embeddings"][batch["history"]] * is_real).sum(1) / is_real.sum(1)
    return seen @ w["items/embeddings"].T + w["items/bias"]


def next_item(w, batch, step, log_uniform=False):
    chances = np.diff(np.log(np.arange(1, 1002))) / np.log(1001) if log_uniform else [1e-3] * 1000
    drawn = torch.tensor(np.searchsorted(np.cumsum(chances), stateless_uniform(20, step, 0)))
    scores = item_scores(w, batch) - torch.tensor(np.log(chances))
    own = batch["item"][:, None]
    others = scores[:, drawn].masked_fill(own == drawn, -torch.inf)
    return -torch.cat([scores.gather(1, own), others], 1).log_softmax(1)[:, 0].mean()


MODELS = {
    f.__name__.replace("_", "-"): f
    for f in (dlrm, dcn, deepfm, wide_and_deep, history, towers, next_item)
}


def update_of(optimizer, name, variable):
    """A function of the step and the batch that updates the variable."""
    for group in optimizer.get("groups", []):
        if fnmatch.fnmatch(name, group["variables"]) or name.split("/")[0] == group["variables"]:
            return update_of(group, name, variable)
    if optimizer["type"] == "adagrad":
        keys = {"initial_accumulator_value": 0.1, "eps": 0}
        adagrad = torch.optim.Adagrad([variable], optimizer["learning_rate"], **keys)
        return lambda step, batch: adagrad.step()
    adam, states = torch.optim.Adam([variable], 1e-3), {}

    def by_adam(step, batch):
        adam.param_groups[0]["eps"] = 1e-8 / (1 - 0.999 ** (step + 1)) ** 0.5  # TensorFlow's
        adam.step()

    def by_ftrl(step, batch):  # which PyTorch lacks
        table, rate = variable.detach().numpy(), optimizer["learning_rate"]
        for row in batch["fields"].unique().tolist():
            state = states.setdefault(row, {})
            table[row] = ftrl(optimizer, state, table[row], variable.grad[row].numpy(), rate)

    return {"adam": by_adam, "ftrl": by_ftrl}[optimizer["type"]]


def rows_looked_up(layer, file):
    """The ids of a category, found by the rows that the table gives for them."""
    table = weights(START)[f"{layer}/embeddings"]
    place = {row.tobytes(): i for i, row in enumerate(table)}
    vectors = predictions("--layer", layer, model=START, data=file)
    return np.apply_along_axis(lambda row: place[row.tobytes()], -1, vectors)


def check(name, model, flags=""):
    """Return PyTorch's final variables, and the data."""
    config, data = yaml.safe_load(CONFIGS[name]), write_data(COUNT)
    config["data"].pop("validation")
    if name == "history":  # small vectors would all get the same attention
        config["model"][0]["embeddings_initializer"] = NOISE
    config["train"] = {"batch_size": BATCH, "epochs": EPOCHS, "shuffle": False, "log_every": 1}
    write_config(config | {"optimizer": {"type": "sgd", "learning_rate": 0}})
    train(f"--out {START} train.steps=1")
    write_config(config)
    train(f"--workers 2 --ps 2 {flags}")

    file = config["data"]["train"]
    for layer in set(CATEGORY_TABLES.get(file, {}).values()):
        data[layer] = rows_looked_up(layer, file)
    data = {key: torch.tensor(column) for key, column in data.items()}
    start = weights(START)
    w = {key: torch.tensor(x, dtype=torch.float64, requires_grad=True) for key, x in start.items()}
    updates = [update_of(config["optimizer"], key, variable) for key, variable in w.items()]
    losses = []
    for step, first in enumerate(list(range(0, COUNT, BATCH)) * EPOCHS):
        batch = {key: column[first : first + BATCH] for key, column in data.items()}
        for variable in w.values():
            variable.grad = None
        loss = model(w, batch, step)
        loss.backward()
        losses.append(loss.item())
        for update in updates:
            update(step, batch)

    np.testing.assert_allclose([line["loss"] for line in log()], losses, rtol=1e-4, atol=1e-6)
    for key, got in weights().items():
        want = w[key].detach().numpy()
        assert key.endswith("key/bias") or np.abs(want - start[key]).max() > 1e-5, key
        ids = CATEGORY_TABLES.get(file, {}).get(key.removesuffix("/embeddings"))
        rows = data[ids].unique().numpy() if ids else ...  # a save sets unseen names' rows
        np.testing.assert_allclose(got[rows], want[rows], rtol=0, atol=2e-5, err_msg=key)
    return {key: variable.detach() for key, variable in w.items()}, data


def evaluated(file):
    result = rankflow("eval", RUN, "--data", file, "--json", "--workers", 2)
    return json.loads(result.stdout)["metrics"]


def test_the_page_has_no_other_model():
    assert CONFIGS.keys() == MODELS.keys()


@pytest.mark.parametrize(
    "name",
    [pytest.param("dlrm", marks=pytest.mark.short), "dcn", "deepfm", "wide-and-deep", "history"],
)
def test_click_models(name):
    check(name, MODELS[name])


@pytest.mark.short
def test_two_towers():
    check("towers", towers)


@pytest.mark.parametrize("sampler", ["uniform", "log_uniform"])
def test_a_sampled_softmax_is_evaluated_in_full(sampler):
    def model(w, batch, step):
        return next_item(w, batch, step, sampler == "log_uniform")

    w, data = check("next-item", model, f"loss.sampler={sampler}")
    scores = item_scores(w, data)
    recall = (scores.topk(10).indices == data["item"][:, None]).any(1).double().mean()
    want = {
        "loss": functional.cross_entropy(scores, data["item"]).item(),
        "recall_10": recall.item(),
    }
    assert evaluated("sessions.h5") == pytest.approx(want, rel=1e-5)

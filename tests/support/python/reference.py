"""A plain trainer in float64. Its gradients are central differences, so it needs only a loss."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def dense(weights, name, x):
    return x @ weights[f"{name}/kernel"] + weights.get(f"{name}/bias", 0)


def mlp(weights, data):
    return dense(weights, "out", np.maximum(dense(weights, "fc", data["x"]), 0))


def cross_entropy(logits, ids):
    return -np.log(np.take_along_axis(softmax(logits), ids[..., None], -1)).mean()


def mlp_loss(weights, data):
    return cross_entropy(mlp(weights, data), data["y"])


def gradient(loss, weights, name, batch, step=1e-6, rows=None):
    values, result = weights[name], np.zeros_like(weights[name])
    for index in np.ndindex(values.shape):
        if rows is not None and index[0] not in rows:
            continue
        kept = values[index]
        values[index] = kept + step
        above = loss(weights, batch)
        values[index] = kept - step
        result[index] = (above - loss(weights, batch)) / (2 * step)
        values[index] = kept
    return result


def ftrl(optimizer, state, w, g, rate):
    power = -optimizer.get("learning_rate_power", -0.5)
    l1, l2, shrinkage = (
        optimizer.get(f"{name}_regularization_strength", 0) for name in ("l1", "l2", "l2_shrinkage")
    )
    before = state.get("n", optimizer.get("initial_accumulator_value", 0.1))
    state["n"] = before + g * g
    sigma = (state["n"] ** power - before**power) / rate
    state["z"] = state.get("z", 0) + g + (2 * shrinkage - sigma) * w
    quadratic = (optimizer.get("beta", 0) + state["n"] ** power) / rate + 2 * l2
    return (np.clip(state["z"], -l1, l1) - state["z"]) / quadratic


def rmsprop(optimizer, state, w, g, rate):
    rho = optimizer.get("rho", 0.9)
    state["v"] = rho * state.get("v", 1) + (1 - rho) * g * g
    state["m"] = rho * state.get("m", 0) + (1 - rho) * g if optimizer.get("centered") else 0
    scale = np.sqrt(state["v"] - state["m"] ** 2 + optimizer.get("epsilon", 1e-10))
    state["a"] = optimizer.get("momentum", 0) * state.get("a", 0) + rate * g / scale
    return w - state["a"]


def updated(optimizer, state, w, g, step):
    """What tf.compat.v1.train makes of a variable at `step`, counted from 1.

    The learning rate may be a function of the steps taken before.
    """
    kind, rate = optimizer["type"], optimizer["learning_rate"]
    rate = rate(step - 1) if callable(rate) else rate
    if kind == "sgd":
        return w - rate * g
    if kind == "momentum":
        momentum = optimizer.get("momentum", 0.9)
        state["a"] = momentum * state.get("a", 0) + g
        return w - rate * (g + momentum * state["a"] if optimizer.get("nesterov") else state["a"])
    if kind == "adagrad":
        state["n"] = state.get("n", optimizer.get("initial_accumulator_value", 0.1)) + g * g
        return w - rate * g / np.sqrt(state["n"])
    if kind in ("rmsprop", "ftrl"):
        return (ftrl if kind == "ftrl" else rmsprop)(optimizer, state, w, g, rate)
    if kind == "adamw":
        w = w * (1 - rate * optimizer.get("weight_decay", 0.004))
    beta_1, beta_2 = optimizer.get("beta_1", 0.9), optimizer.get("beta_2", 0.999)
    state["m"] = beta_1 * state.get("m", 0) + (1 - beta_1) * g
    state["v"] = beta_2 * state.get("v", 0) + (1 - beta_2) * g * g
    rate *= np.sqrt(1 - beta_2**step) / (1 - beta_1**step)
    return w - rate * state["m"] / (np.sqrt(state["v"]) + optimizer.get("epsilon", 1e-8))


def clipped(optimizer, gradients):
    limit = optimizer.get("clipvalue", np.inf)
    gradients = {name: np.clip(g, -limit, limit) for name, g in gradients.items()}
    norm = np.sqrt(sum((g * g).sum() for g in gradients.values()))
    limit = optimizer.get("global_clipnorm", np.inf)
    return {name: g * limit / norm if norm > limit else g for name, g in gradients.items()}


def train(loss, start, data, optimizer, batch_size, epochs, frozen=(), tables=None):
    """Train in file order. Return the weights and each step's loss.

    `tables` maps a variable to the input that holds its ids. Only those rows are updated.
    """
    weights = {name: value.astype("f8") for name, value in start.items()}
    states = {name: {} for name in weights if name not in frozen}
    losses = []
    for _ in range(epochs):
        for first in range(0, len(data["y"]), batch_size):
            batch = {name: array[first : first + batch_size] for name, array in data.items()}
            losses.append(loss(weights, batch))
            rows = {name: set(batch[ids].flat) for name, ids in (tables or {}).items()}
            gradients = {
                name: gradient(loss, weights, name, batch, rows=rows.get(name)) for name in states
            }
            for name, g in clipped(optimizer, gradients).items():
                for part in rows.get(name, [...]):
                    state = states[name].setdefault(part, {})
                    weights[name][part] = updated(
                        optimizer, state, weights[name][part], g[part], len(losses)
                    )
    return weights, losses


def philox(counter, key):
    """Philox4x32-10 of a 128-bit counter under a 64-bit key, as four words."""
    word = 2**32 - 1
    a, b, c, d = (counter >> shift & word for shift in (0, 32, 64, 96))
    for i in range(10):
        low, high = key + i * 0x9E3779B9 & word, (key >> 32) + i * 0xBB67AE85 & word
        x, y = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = y >> 32 ^ b ^ low, y & word, x >> 32 ^ d ^ high, x & word
    return a, b, c, d


def stateless_uniform(count, seed, seed2):
    """tf.random.stateless_uniform([count], [seed, seed2], dtype=tf.float64)."""
    a, b, c, d = philox(seed2 << 64 | seed, 0x02461E293EC8F720)
    words = [w for i in range(count) for w in philox(d << 96 | c << 64 | i, b << 32 | a)]
    return np.array([(words[2 * i] % 2**20 << 32 | words[2 * i + 1]) / 2**52 for i in range(count)])

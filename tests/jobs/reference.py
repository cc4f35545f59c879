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


def gradient(loss, weights, name, batch, step=1e-6):
    values, result = weights[name], np.zeros_like(weights[name])
    for index in np.ndindex(values.shape):
        kept = values[index]
        values[index] = kept + step
        above = loss(weights, batch)
        values[index] = kept - step
        result[index] = (above - loss(weights, batch)) / (2 * step)
        values[index] = kept
    return result


def change(optimizer, state, g, step):
    """What tf.compat.v1.train subtracts from a variable at `step`, counted from 1."""
    rate = optimizer["learning_rate"]
    if optimizer["type"] == "sgd":
        return rate * g
    if optimizer["type"] == "momentum":
        momentum = optimizer.get("momentum", 0.9)
        state["a"] = momentum * state.get("a", 0) + g
        return rate * (g + momentum * state["a"] if optimizer.get("nesterov") else state["a"])
    beta_1, beta_2 = optimizer.get("beta_1", 0.9), optimizer.get("beta_2", 0.999)
    state["m"] = beta_1 * state.get("m", 0) + (1 - beta_1) * g
    state["v"] = beta_2 * state.get("v", 0) + (1 - beta_2) * g * g
    rate *= np.sqrt(1 - beta_2**step) / (1 - beta_1**step)
    return rate * state["m"] / (np.sqrt(state["v"]) + optimizer.get("epsilon", 1e-8))


def train(loss, start, data, optimizer, batch_size, epochs, frozen=()):
    """Train in file order. Return the weights and each step's loss."""
    weights = {name: value.astype("f8") for name, value in start.items()}
    states = {name: {} for name in weights if name not in frozen}
    losses = []
    for _ in range(epochs):
        for first in range(0, len(data["y"]), batch_size):
            batch = {name: array[first : first + batch_size] for name, array in data.items()}
            losses.append(loss(weights, batch))
            gradients = {name: gradient(loss, weights, name, batch) for name in states}
            for name, state in states.items():
                weights[name] -= change(optimizer, state, gradients[name], len(losses))
    return weights, losses

"""A Keras 3 model as a source, by way of a SavedModel."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from rankflow._columns import Array
from rankflow.fitting.source import Export, State, Step, refusal, refusing
from rankflow.fitting.task import TARGET, Examples, Loss

if keras.backend.backend() != "tensorflow":
    raise refusal(f"Keras runs on {keras.backend.backend()}; set KERAS_BACKEND=tensorflow")

import tensorflow as tf  # noqa: E402


def _loss(loss: Loss, output: Any, target: Any) -> Any:
    """Keras's own, which skips masked places, and finds the logits of a softmax or sigmoid."""
    takes_ids = loss.takes_ids(tuple(output.shape[1:]), tuple(target.shape[1:]))
    shape = output.shape[1:-1] if takes_ids else output.shape[1:]
    target = tf.cast(tf.reshape(target, [-1, *shape]), "int32" if takes_ids else "float32")
    options: dict[str, Any] = {"from_logits": not hasattr(output, "_keras_logits")}
    if takes_ids and not loss.label_smoothing:
        return keras.losses.SparseCategoricalCrossentropy(**options)(target, output)
    options["label_smoothing"] = loss.label_smoothing
    function = {
        "softmax_cross_entropy": keras.losses.CategoricalCrossentropy(**options),
        "sigmoid_cross_entropy": keras.losses.BinaryCrossentropy(**options),
        "mean_squared_error": keras.losses.MeanSquaredError(),
        "mean_absolute_error": keras.losses.MeanAbsoluteError(),
        "huber": keras.losses.Huber(loss.delta),
    }[loss.type]
    return function(tf.one_hot(target, output.shape[-1]) if takes_ids else target, output)


class KerasSource:
    framework = "Keras"

    def __init__(self, model: Any, loss: Loss) -> None:
        self._model, self._loss = model, loss
        self._check_parts()
        self._variables: dict[str, Any] = {}
        for variable in model.variables:  # two may have one path
            name = re.sub(r"[^\w./-]", "_", variable.path, flags=re.ASCII).lstrip("_./-")
            while name in self._variables:
                name += "_"
            self._variables[name] = variable
        # Whether the loss has penalties or a mask, which the config's would lack. step() finds it.
        self._needs_own_loss = False

    def _check_parts(self) -> None:
        """For what acts outside the forward pass, and so outside the step that is compared."""
        if not self._model.built:
            raise refusal("it has no weights yet; call it once, or give it an Input")
        for method in "train_step", "compute_loss":
            if getattr(getattr(self._model, method), "__func__", None) is not getattr(
                keras.Model, method
            ):
                raise refusal(f"it has a {method}() of its own")
        for layer in self._model._flatten_layers():
            if (layer.compute_dtype, layer.variable_dtype) != ("float32", "float32") and (
                layer.weights
            ):
                raise refusal(f'"{layer.name}" is {layer.dtype_policy.name}, not float32')
            if getattr(layer, "stateful", False):
                raise refusal(f'"{layer.name}" carries its state from one batch to the next')
        for weight in self._model.trainable_weights:
            if weight.constraint is not None:
                raise refusal(f'"{weight.path}" has a constraint')
            if weight.overwrite_with_gradient:
                raise refusal(f'"{weight.path}" is overwritten with its gradient')

    def state(self) -> State:
        return {name: np.array(variable.numpy()) for name, variable in self._variables.items()}

    def write_back(self, state: State) -> None:
        for name, variable in self._variables.items():
            variable.assign(state[name])

    def after(self, steps: int, variables: Mapping[str, Array]) -> State:
        return self.state() | {
            name: variables[name] for name in self._variables if name in variables
        }

    def _forward(self, inputs: Any, training: bool) -> Any:
        output = self._model(inputs, training=training)
        if not tf.is_tensor(output):
            raise refusal("it must have one output")
        return output

    def _total_loss(self, output: Any, target: Any) -> Any:
        """With the penalties of the latest call."""
        return sum(map(tf.reduce_sum, self._model.losses), _loss(self._loss, output, target))

    def step(self, batch: Examples, state: State) -> Step:
        trainable = set(map(id, self._model.trainable_weights))
        weights = {name: v.value for name, v in self._variables.items() if id(v) in trainable}
        inputs = batch.arrange(list(map(tf.constant, batch.inputs.values())))
        earlier = self.state()
        try:
            self.write_back(state)
            with refusing(f"Keras fails on a batch of {len(batch)}"):
                with tf.GradientTape() as tape:
                    tape.watch(weights)
                    output = self._forward(inputs, training=True)
                    loss = self._total_loss(output, tf.constant(batch.target))
                found = tape.gradient(loss, weights)
            is_masked = getattr(output, "_keras_mask", None) is not None
            self._needs_own_loss = is_masked or bool(self._model.losses)
            gradients = {
                name: np.asarray(tf.convert_to_tensor(found[name]))
                for name in weights
                if found[name] is not None
            }
            is_logits = self._loss.is_cross_entropy and not hasattr(output, "_keras_logits")
            return Step(float(loss), gradients, self.state(), output.numpy() if is_logits else None)
        finally:
            self.write_back(earlier)

    def export(self, batch: Examples, folder: Path, trained: set[str]) -> Export:
        """The file has variables of its own, so that we choose their names and what is trained."""
        root = tf.Module()
        root.copies = copies = [
            tf.Variable(value, trainable=name in trained, name=name)
            for name, value in self.state().items()
        ]
        variables = list(self._variables.values())
        data = batch.as_data() if self._needs_own_loss else batch.inputs
        specs = {
            name: tf.TensorSpec((None, *a.shape[1:]), a.dtype, name) for name, a in data.items()
        }

        def call(given: dict[str, Any], training: bool) -> dict[str, Any]:
            values = [copy.read_value() for copy in copies]
            mapping = list(zip(variables, values, strict=True))
            with keras.StatelessScope(mapping, collect_losses=True) as scope:
                inputs = batch.arrange([given[name] for name in batch.inputs])
                results = {"output": self._forward(inputs, training)}
                if self._needs_own_loss:
                    results["loss"] = self._total_loss(results["output"], given[TARGET])
            for (variable, value), copy in zip(mapping, copies, strict=True):
                if training and scope.get_current_value(variable) is not value:
                    copy.assign(scope.get_current_value(variable))
            return results

        def signature(training: bool) -> Any:
            return tf.function(lambda **given: call(given, training)).get_concrete_function(**specs)

        with refusing("TensorFlow cannot trace it"):
            signatures = {"serving_default": signature(False), "train": signature(True)}
            tf.saved_model.save(root, str(folder / "model"), signatures)
        model: dict[str, Any] = {
            "graph": folder / "model",
            "inputs": list(batch.inputs),
            "output": "output",
            "training": {"output": "train/output"},
        }
        if self._needs_own_loss:
            model |= {"targets": [TARGET], "loss": "loss", "loss_reduction": "mean"}
            model["training"]["loss"] = "train/loss"
        return Export(model, model)  # one worker draws Keras's own dropout masks

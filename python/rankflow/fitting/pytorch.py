"""A torch.nn.Module as a source, by way of torch.export and ONNX."""

import contextlib
import importlib.util
import pickle
import random
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from rankflow._columns import Array
from rankflow._library import Error, Status
from rankflow.fitting import torch_attributes
from rankflow.fitting.source import Export, State, Step, refusal, refusing
from rankflow.fitting.task import Examples, Loss

_OUTPUT = "fit_output"
_RESHAPES = re.compile("View|Reshape|Squeeze|Unsqueeze")


def _in_run(name: str) -> str:
    """The name of the variable that an initializer becomes."""
    return re.sub(rb"[^\w./-]", b"_", name.encode()).decode()


class _WithoutDropout(TorchDispatchMode):  # type: ignore[misc]
    """Every dropout on a CPU draws a mask with bernoulli_(keep), and divides it by `keep`."""

    def __init__(self) -> None:
        super().__init__()
        self.rates: list[float] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is not torch.ops.aten.bernoulli_.float:
            return op(*args, **(kwargs or {}))
        keep = args[1] if len(args) > 1 else 0.5
        self.rates.append(1 - keep)
        return args[0].fill_(keep)


class _WithoutHooks(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is torch.Tensor.register_hook:
            raise refusal("its forward pass puts a hook on a gradient")
        return op(*args, **(kwargs or {}))


def _check_backward(output: Any) -> None:
    """One step need not show that a backward() is special: it may clip, or get only zeros."""
    seen, waiting = {None}, [output.grad_fn]
    while waiting:
        node = waiting.pop()
        if isinstance(node, torch.autograd.function.BackwardCFunction):
            name = node.name().removesuffix("Backward")
            raise refusal(f'an export would lose the backward() of the autograd.Function "{name}"')
        if node not in seen:
            seen.add(node)
            waiting += [earlier for earlier, _ in node.next_functions]


def _random_state() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])


def _last_op(output: Any) -> str:
    """As in "Sigmoid". Changes of shape do not count."""
    node = output.grad_fn
    while node and _RESHAPES.search(node.name()):
        node = node.next_functions[0][0]
    return str(node.name()).partition("Backward")[0] if node else ""


def _loss(loss: Loss, output: Any, target: Any) -> Any:
    takes_ids = loss.takes_ids(tuple(output.shape[1:]), tuple(target.shape[1:]))
    target = target.long().flatten() if takes_ids else target.float().reshape(output.shape)
    if loss.type == "softmax_cross_entropy":
        if _last_op(output) == "Softmax":
            raise refusal("it ends in a softmax, but PyTorch's cross-entropy takes logits")
        rows = output.flatten(0, -2)
        target = target if takes_ids else target.flatten(0, -2)
        if takes_ids and not 0 <= target.min() <= target.max() < rows.shape[1]:
            raise Error(f"y must hold class ids from 0 to {rows.shape[1] - 1}", Status.ARGUMENT)
        return functional.cross_entropy(rows, target, label_smoothing=loss.label_smoothing)
    if loss.type == "sigmoid_cross_entropy":
        target = target + loss.label_smoothing * (0.5 - target)
        if _last_op(output) == "Sigmoid":
            return functional.binary_cross_entropy(output, target)
        return functional.binary_cross_entropy_with_logits(output, target)
    if loss.type == "huber":
        return functional.huber_loss(output, target, delta=loss.delta)
    is_squared = loss.type == "mean_squared_error"
    return (functional.mse_loss if is_squared else functional.l1_loss)(output, target)


def _arguments(batch: Examples) -> tuple[tuple[Any, ...], dict[str, Any]]:
    given = batch.arrange([torch.tensor(array) for array in batch.inputs.values()])
    if isinstance(given, dict):
        return (), given
    return tuple(given) if isinstance(given, list) else (given,), {}


class TorchSource:
    framework = "PyTorch"

    def __init__(self, module: Any, loss: Loss) -> None:
        if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
            message = "PyTorch needs more packages to export a module: pip install onnx onnxscript"
            raise Error(message, Status.NOT_FOUND)
        self._module, self._loss = module, loss
        self._check_parts()
        self._check_sharing()
        # A tied weight has several names, and the file may use any of them.
        self._aliases: dict[str, list[str]] = {}
        first_names: dict[int, str] = {}
        for name, tensor in self._named_tensors(remove_duplicate=False):
            first = first_names.setdefault(id(tensor), name)
            self._aliases.setdefault(first, []).append(_in_run(name))
        self._dropout_rates: list[float] = []  # these two are of one step, and step() finds them
        self._counts: dict[str, int] = {}

    def _named_tensors(self, remove_duplicate: bool = True) -> list[tuple[str, Any]]:
        return [
            *self._module.named_parameters(remove_duplicate=remove_duplicate),
            *self._module.named_buffers(remove_duplicate=remove_duplicate),
        ]

    def _check_parts(self) -> None:
        """For what one step may not show, such as a hook that clips only large gradients."""
        for name, tensor in self._named_tensors():
            if torch.nn.parameter.is_lazy(tensor):
                raise refusal(f'"{name}" has no shape yet; call the module once')
            if tensor.device.type != "cpu":
                raise refusal(f'"{name}" is on {tensor.device}; call cpu(), and give device=')
            if tensor.dtype != torch.float32 and (
                tensor.is_floating_point() or tensor.is_complex()
            ):
                raise refusal(f'"{name}" is {tensor.dtype}; call float()')
            if tensor._backward_hooks or tensor._post_accumulate_grad_hooks:
                raise refusal(f'"{name}" has a hook on its gradient')
        for name, part in self._module.named_modules():
            name = name or type(part).__name__
            if part._backward_hooks or part._backward_pre_hooks:
                raise refusal(f'"{name}" has a backward hook')
            if getattr(part, "max_norm", None) and isinstance(part, torch.nn.Embedding):
                raise refusal(f'"{name}" has a max_norm, which rescales rows as it looks them up')
            if isinstance(part, _BatchNorm) and part.momentum is None and part.track_running_stats:
                raise refusal(f'"{name}" keeps a cumulative average; give it a momentum')

    def _check_sharing(self) -> None:
        """In an export, a view of a weight is a tensor of its own, which the updates miss."""
        weights = self._module.named_parameters()
        owners = {w.data_ptr(): (name, w) for name, w in weights if w.requires_grad and w.numel()}
        attributes = torch_attributes.attributes(self._module)
        others = [(name, vars(part)[key]) for name, part, key in attributes]
        for name, value in self._named_tensors() + others:
            if isinstance(value, torch.Tensor) and value.layout == torch.strided:
                owner, weight = owners.get(value.data_ptr(), (name, value))
                if weight is not value:
                    raise refusal(f'"{owner}" and "{name}" share memory; make them one Parameter')

    def state(self) -> State:
        return {name: tensor.detach().numpy().copy() for name, tensor in self._named_tensors()}

    def write_back(self, state: State) -> None:
        with torch.no_grad():
            for name, tensor in self._named_tensors():
                if not np.array_equal(tensor.detach().numpy(), state[name]):
                    tensor.copy_(torch.tensor(state[name]))

    def after(self, steps: int, variables: Mapping[str, Array]) -> State:
        state = self.state()
        for name, aliases in self._aliases.items():
            for alias in filter(variables.__contains__, aliases):
                state[name] = variables[alias]
        return state | {name: state[name] + steps * n for name, n in self._counts.items()}

    @contextlib.contextmanager
    def _on_trial(self) -> Iterator[None]:
        """In training mode, and undoing whatever the forward pass does to the module. A copy would
        not do: it loses hooks on tensors, and its closures would still reach the original."""
        state = self.state()
        try:
            with (
                torch_attributes.restored(self._module),
                torch.enable_grad(),
                torch.random.fork_rng(devices=[]),
            ):
                if not self._module.training:  # otherwise, parts that are not were frozen so
                    self._module.train()
                yield
        finally:
            self.write_back(state)

    # ---- A step ----

    def _forward(self, batch: Examples) -> Any:
        args, kwargs = _arguments(batch)
        before = _random_state()
        with _WithoutHooks(), _WithoutDropout() as mode:
            output = self._module(*args, **kwargs)
        if _random_state() != before:
            raise refusal("it draws random numbers other than for dropout")
        if not isinstance(output, torch.Tensor) or output.shape[:1] != (len(batch),):
            raise refusal(
                "it must return one tensor, with a row for each example; wrap it in a module that "
                "does"
            )
        _check_backward(output)
        self._dropout_rates = mode.rates
        return output

    def _check_repeats(self, batch: Examples, state: State, output: Any) -> None:
        """After the forward pass that gave `output`. An export keeps nothing from step to step."""
        before = torch_attributes.fingerprints(self._module)
        larger = {k: 4 * x if x.dtype.kind == "f" else x for k, x in batch.inputs.items()}
        with contextlib.suppress(Exception):  # moves a running maximum, unless it is out of range
            self._forward(replace(batch, inputs=larger))
        self.write_back(state)
        again = self._forward(batch)
        for name, value in torch_attributes.fingerprints(self._module).items():
            if before.get(name, value) != value:
                raise refusal(f'each step changes its attribute "{name}"')
        if not torch.allclose(again, output, atol=1e-6, equal_nan=True):
            raise refusal("its output depends on earlier steps, other than through its weights")

    def step(self, batch: Examples, state: State) -> Step:
        with self._on_trial(), refusing(f"PyTorch fails on a batch of {len(batch)}"):
            self.write_back(state)
            weights = {name: w for name, w in self._module.named_parameters() if w.requires_grad}
            output = self._forward(batch)
            loss = _loss(self._loss, output, torch.tensor(batch.target))
            gradients = {}
            if weights and loss.requires_grad:
                found = torch.autograd.grad(loss, weights.values(), allow_unused=True)
                pairs = zip(weights, found, strict=True)
                gradients = {name: g.to_dense().numpy() for name, g in pairs if g is not None}
            is_sigmoid = (self._loss.type, _last_op(output)) == ("sigmoid_cross_entropy", "Sigmoid")
            is_logits = self._loss.is_cross_entropy and not is_sigmoid
            logits = output.detach().numpy() if is_logits else None
            step = Step(loss.item(), gradients, self.state(), logits)
            self._check_repeats(batch, state, output)
        self._counts = {
            name: int(step.state[name] - state[name])
            for name in state
            if name.rpartition(".")[2] == "num_batches_tracked"
        }
        return step

    # ---- The file ----

    def export(self, batch: Examples, folder: Path, trained: set[str]) -> Export:
        from rankflow.fitting.onnx_file import OnnxFile

        args, kwargs = _arguments(batch.first(max(len(batch), 2)))  # a size of 1 is never free
        free = [{0: "batch"} for _ in batch.inputs]
        with self._on_trial(), refusing("torch.export cannot trace it"), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of training mode, above all
            program = torch.onnx.export(
                self._module,
                args,
                kwargs=kwargs,
                dynamic_shapes=dict(zip(kwargs, free, strict=True)) if kwargs else tuple(free),
                output_names=[_OUTPUT],
                dynamo=True,
                optimize=False,
                verbose=False,
            )
            file = OnnxFile(program.model_proto)
        rates, expected = sorted(file.dropout_rates()), sorted(filter(None, self._dropout_rates))
        if len(rates) != len(expected) or not np.allclose(rates, expected):
            raise refusal(
                f"a step draws {len(expected)} random masks, but its export has {len(rates)} "
                "dropouts; use nn.Dropout in place of Dropout2d and other such noise"
            )
        used = set(map(_in_run, file.tensors_for(_OUTPUT)))
        fixed = [name for name, _ in self._module.named_parameters() if name not in trained]
        model = {
            "inputs": dict(zip(batch.inputs, file.inputs, strict=True)),
            "output": _OUTPUT,
            "frozen": [alias for name in fixed for alias in self._aliases[name] if alias in used],
        }
        file.keep_modes()
        path = repeatable = file.save(folder / "module.onnx")
        if rates:
            file.remove_dropout()
            repeatable = file.save(folder / "without-dropout.onnx")
        return Export({"graph": path, **model}, {"graph": repeatable, **model})

"""The workloads as PyTorch modules."""

from __future__ import annotations

from collections.abc import Sequence

import convnets
import torch
import torch_gpt
import workloads
from torch import nn
from workloads import Workload


class Convolutions(nn.Module):  # type: ignore[misc]  # PyTorch is absent when linting
    """The convolutional front of `cnn`, channels last as oneDNN prefers."""

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in workloads.CNN_CHANNELS:
            conv = nn.Conv2d(inputs, outputs, 5, padding=2)
            layers += [conv, nn.ReLU(inplace=True), nn.MaxPool2d(2)]
        self.layers = nn.Sequential(*layers).to(memory_format=torch.channels_last)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        images = pixels.view(-1, 28, 28, 1).permute(0, 3, 1, 2)
        return self.layers(images).permute(0, 2, 3, 1).flatten(1)


class Convnet(nn.Module):  # type: ignore[misc]
    """The front of `resnet` or `mobilenet`, channels last."""

    def __init__(self, units: Sequence[convnets.Unit]) -> None:
        super().__init__()
        self.units = units
        self.layers = nn.ModuleList()
        for u in units:
            groups = u.channels if u.depthwise else 1
            conv = nn.Conv2d(
                u.channels, u.filters, u.size, u.stride, u.size // 2, groups=groups, bias=False
            )
            norm = nn.BatchNorm2d(u.filters, convnets.EPSILON, 1 - convnets.MOMENTUM)
            self.layers.append(nn.Sequential(conv, norm))
        self.to(memory_format=torch.channels_last)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        outputs = {convnets.IMAGES: images.permute(0, 3, 1, 2)}
        for i, unit in enumerate(self.units):
            h = self.layers[i](outputs[unit.source])
            if unit.shortcut:
                h += outputs[unit.shortcut]
            outputs[unit.name] = h.relu_() if unit.relu else h
        return nn.functional.adaptive_avg_pool2d(h, 1).flatten(1)


class Recurrence(nn.Module):  # type: ignore[misc]
    """The front of `lstm`: a vector for each token, and the last layer's final state."""

    def __init__(self) -> None:
        super().__init__()
        units, limit = workloads.LSTM_UNITS, workloads.EMBED_INIT_RANGE
        self.tokens = nn.Embedding(workloads.LSTM_TOKENS, units)
        nn.init.uniform_(self.tokens.weight, -limit, limit)
        self.layers = nn.LSTM(units, units, workloads.LSTM_LAYERS)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        _, (hidden, _) = self.layers(self.tokens(ids.T))  # time first, as its kernels have it
        return hidden[-1]


def build(workload: Workload) -> nn.Module:
    if workload.name in workloads.GPTS:
        return torch_gpt.Gpt(workloads.GPTS[workload.name])
    layers: list[nn.Module] = []
    if workload.name == "cnn":
        layers.append(Convolutions())
    elif workload.name in convnets.UNITS:
        layers.append(Convnet(convnets.UNITS[workload.name]))
    elif workload.name == "lstm":
        layers.append(Recurrence())
    elif workload.name == "embed":
        limit = workloads.EMBED_INIT_RANGE
        rows = torch.empty(workloads.EMBED_ROWS, workloads.EMBED_DIM)
        table = nn.Embedding.from_pretrained(
            rows.uniform_(-limit, limit), freeze=False, sparse=True
        )
        layers += [table, nn.Flatten()]
    for inputs, outputs in workload.dense_shapes:
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    model = nn.Sequential(*layers[:-1])
    for layer in model.modules():
        if isinstance(layer, (nn.Linear, nn.Conv2d)):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return model


def adamw(model: nn.Module, rate: float, **options: bool) -> torch.optim.Optimizer:
    """Its step clips the gradients first."""
    parameters, decay = list(model.parameters()), workloads.GPT_WEIGHT_DECAY
    result = torch.optim.AdamW(parameters, rate, workloads.GPT_BETAS, weight_decay=decay, **options)

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(parameters, workloads.GPT_CLIP_NORM, foreach=True)

    result.register_step_pre_hook(clip)
    return result


def optimizer(workload: Workload, model: nn.Module) -> torch.optim.Optimizer:
    # Fused CPU optimizers came with PyTorch 2.4; Horovod is built against 2.1.
    fused = torch.__version__ >= "2.4"
    fast = {"fused": True} if fused else {"foreach": True}
    rate = workload.learning_rate
    if workload.optimizer == "adam":
        return torch.optim.Adam(model.parameters(), rate, **fast)
    if workload.optimizer == "adamw":
        return adamw(model, rate, **fast)
    if workload.optimizer == "momentum":
        return torch.optim.SGD(model.parameters(), rate, workloads.MOMENTUM, **fast)
    table, *dense = model.parameters()  # sparse gradients have no fused kernel
    return torch.optim.Adagrad(
        [{"params": [table], "foreach": False}, {"params": dense, **fast}],
        rate,
        initial_accumulator_value=workloads.ADAGRAD_INITIAL_ACCUMULATOR,
    )

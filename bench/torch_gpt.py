"""The GPT workloads in PyTorch, written for speed: one product for queries, keys and values, and
PyTorch's fused attention."""

from __future__ import annotations

import torch
import workloads
from torch import nn
from torch.nn import functional


class Block(nn.Module):  # type: ignore[misc]  # PyTorch is absent when linting
    def __init__(self, size: workloads.Gpt) -> None:
        super().__init__()
        self.heads, width = size.heads, size.width
        self.to_heads = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.from_heads = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.to_heads(x).chunk(3, dim=2)
        q, k, v = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.from_heads(y.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt(nn.Module):  # type: ignore[misc]
    """Gives a row of logits for each token."""

    def __init__(self, size: workloads.Gpt) -> None:
        super().__init__()
        self.tokens = nn.Parameter(torch.empty(size.vocabulary, size.width))
        self.places = nn.Parameter(torch.empty(size.context, size.width))
        blocks = (Block(size) for _ in range(size.layers))
        self.stack = nn.Sequential(*blocks, nn.LayerNorm(size.width))
        for name, parameter in self.named_parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=workloads.GPT_INIT_STDDEV)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.stack(functional.embedding(ids, self.tokens) + self.places)
        return functional.linear(x.flatten(0, 1), self.tokens)

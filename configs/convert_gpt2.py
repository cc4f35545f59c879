"""Renames GPT-2's published weights for gpt2.yaml.

python3 convert_gpt2.py model.safetensors gpt2.safetensors
"""

import sys

import numpy as np
from safetensors.numpy import load_file, save_file

BLOCK = {
    "ln_1": "attention/norm",
    "attn.c_proj": "attention/attention_output",
    "ln_2": "mlp/norm",
    "mlp.c_fc": "mlp/hidden",
    "mlp.c_proj": "mlp/output",
}

source, target = sys.argv[1:]
theirs = {name.removeprefix("transformer."): x for name, x in load_file(source).items()}
ours = {"tokens/embeddings": theirs["wte.weight"], "places/embeddings": theirs["wpe.weight"]}


def rename(old: str, new: str) -> None:
    weight, bias = ("gamma", "beta") if new.endswith("norm") else ("kernel", "bias")
    ours[f"{new}/{weight}"], ours[f"{new}/{bias}"] = theirs[f"{old}.weight"], theirs[f"{old}.bias"]


rename("ln_f", "norm")
for i in range(sum(name.endswith("ln_1.bias") for name in theirs)):
    for old, new in BLOCK.items():
        rename(f"h.{i}.{old}", f"blocks/{i}/{new}")
    for old, new in ("weight", "kernel"), ("bias", "bias"):
        thirds = np.split(theirs[f"h.{i}.attn.c_attn.{old}"], 3, axis=-1)
        for part, x in zip(("query", "key", "value"), thirds, strict=True):
            ours[f"blocks/{i}/attention/{part}/{new}"] = np.ascontiguousarray(x)
save_file(ours, target)

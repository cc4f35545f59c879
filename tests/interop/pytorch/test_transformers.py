"""The outputs and gradients of transformers' layers, against PyTorch's own modules in float64."""

import numpy as np
import pytest
import torch
from exported import NOISE, layer, predictions
from torch import nn
from torch.nn import functional
from training import train, weights, write_config, write_h5

WIDTH, HEADS, HIDDEN = 24, 3, 40
NOISY = {"kernel_initializer": NOISE | {"stddev": 0.2}, "bias_initializer": NOISE}
ACTIVATIONS = {
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
    "leaky_relu": lambda x: functional.leaky_relu(x, 0.2),
}


def check(layers, forward):
    """`forward` takes the variables, and the two embedded inputs each with its padding."""
    random = np.random.default_rng(1)
    data = {"y": random.normal(size=(3, 70, WIDTH)).astype("f4")}
    for name, length in ("a", 70), ("b", 9):
        is_real = np.arange(length) < np.array([[length], [2], [length - 3]])
        data[name] = np.where(is_real, random.integers(1, 50, is_real.shape), 0)
    table = {"input_dim": 50, "output_dim": WIDTH, "embeddings_initializer": NOISE}
    write_h5("data.h5", data)
    write_config(
        {
            "data": {"train": "data.h5"},
            "model": [
                layer("embedding", "second", input="b", padding_id=0, **table),
                layer("embedding", "first", input="a", padding_id=0, **table),
                *layers,
                layer("flatten"),  # so that the loss takes the padded places too
                layer("reshape", shape=[70, WIDTH]),
            ],
            "loss": {"type": "mean_squared_error", "target": "y"},
            "optimizer": {"type": "sgd", "learning_rate": 1},
            "train": {"batch_size": 3, "steps": 1},
        }
    )
    train("optimizer.learning_rate=1e-30 --out runs/start")
    train()

    w = {name: torch.tensor(x, dtype=torch.float64) for name, x in weights("runs/start").items()}
    for variable in w.values():
        variable.requires_grad_()
    inputs = []
    for name, ids in ("first", torch.tensor(data["a"])), ("second", torch.tensor(data["b"])):
        inputs += [w[f"{name}/embeddings"][ids] * (ids > 0)[..., None], ids == 0]
    y = forward(w, *inputs)
    np.testing.assert_allclose(predictions(model="runs/start"), y.detach(), rtol=0, atol=1e-4)
    functional.mse_loss(y, torch.tensor(data["y"], dtype=torch.float64)).backward()
    for name, after in weights().items():
        want = 0 if w[name].grad is None else w[name].grad
        got = w[name].detach().numpy() - after
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=3e-6, err_msg=name)


def linear(w, ours, theirs):
    return {f"{theirs}.weight": w[f"{ours}/kernel"].T, f"{theirs}.bias": w[f"{ours}/bias"]}


def norm(w, ours, theirs):
    return {f"{theirs}.weight": w[f"{ours}/norm/gamma"], f"{theirs}.bias": w[f"{ours}/norm/beta"]}


def attention(w, ours, prefix=""):
    parts = [f"{ours}/{part}" for part in ("query", "key", "value")]
    return linear(w, f"{ours}/attention_output", f"{prefix}out_proj") | {
        f"{prefix}in_proj_weight": torch.cat([w[f"{part}/kernel"].T for part in parts]),
        f"{prefix}in_proj_bias": torch.cat([w[f"{part}/bias"] for part in parts]),
    }


def call(module, parameters, *inputs, **options):
    return torch.func.functional_call(module, parameters, inputs, options, strict=True)


def later(length):
    return torch.ones(length, length, dtype=torch.bool).triu(1)


@pytest.mark.short
def test_cross_attention_with_keys_of_their_own():
    def forward(w, a, _, b, padding):
        module = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)
        keys = functional.rms_norm(b, [WIDTH], w["keys/scale"], 1e-6)
        return call(module, attention(w, "x"), a, keys, b, key_padding_mask=padding)[0]

    inputs = ["first", "second", "keys"]
    check(
        [
            layer("rms_norm", "keys", input="second", scale_initializer=NOISE),
            layer("multi_head_attention", "x", input=inputs, num_heads=HEADS, **NOISY),
        ],
        forward,
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("decodes", [False, pytest.param(True, marks=pytest.mark.short)])
def test_blocks_are_the_encoder_and_decoder_layers(activation, decodes):
    kind = nn.TransformerDecoderLayer if decodes else nn.TransformerEncoderLayer
    module = kind(
        WIDTH, HEADS, HIDDEN, 0, ACTIVATIONS[activation], batch_first=True, norm_first=True
    )

    def forward(w, x, padding, memory, memory_padding):
        for name in "x/0", "x/1":
            own = attention(w, f"{name}/attention", "self_attn.")
            own |= norm(w, f"{name}/attention", "norm1")
            own |= norm(w, f"{name}/mlp", "norm3" if decodes else "norm2")
            own |= linear(w, f"{name}/mlp/hidden", "linear1")
            own |= linear(w, f"{name}/mlp/output", "linear2")
            if decodes:
                own |= attention(w, f"{name}/cross_attention", "multihead_attn.")
                own |= norm(w, f"{name}/cross_attention", "norm2")
                x = call(module, own, x, memory, later(70), None, padding, memory_padding)
            else:
                x = call(module, own, x, src_key_padding_mask=padding)
        return x

    keys = {"num_heads": HEADS, "mlp_dim": HIDDEN, "activation": activation, "causal": decodes}
    keys |= {"gamma_initializer": NOISE, "beta_initializer": NOISE, **NOISY}
    inputs = ["first", "second"] if decodes else "first"
    check([layer("transformer_block", "x", input=inputs, repeat=2, **keys)], forward)


def test_a_rotary_block_with_rms_norms_and_no_biases():
    def forward(w, x, padding, *_):
        places = torch.arange(70) * ~padding
        angles = places[:, None, :, None] * 10000 ** (-torch.arange(3, dtype=x.dtype) / 3)

        def heads(part, turns):
            y = (normal @ w[f"x/attention/{part}/kernel"]).unflatten(2, (HEADS, 6)).transpose(1, 2)
            pairs = torch.complex(*y.chunk(2, -1)) * torch.exp(1j * angles * turns)
            return torch.cat([pairs.real, pairs.imag], -1)

        x = x + w["places/embeddings"][places]
        normal = functional.rms_norm(x, [WIDTH], w["x/attention/norm/gamma"], 1e-5)
        y = functional.scaled_dot_product_attention(
            heads("query", 1), heads("key", 1), heads("value", 0), ~padding[:, None, None]
        )
        x = x + y.transpose(1, 2).flatten(2) @ w["x/attention/attention_output/kernel"]
        normal = functional.rms_norm(x, [WIDTH], w["x/mlp/norm/gamma"], 1e-5)
        return x + functional.gelu(normal @ w["x/mlp/hidden/kernel"]) @ w["x/mlp/output/kernel"]

    keys = {"num_heads": HEADS, "key_dim": 6, "rotary": True, "norm": "rms", "use_bias": False}
    check([layer("position_embedding", "places"), layer("transformer_block", "x", **keys)], forward)

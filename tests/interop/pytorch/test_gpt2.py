"""GPT-2's published weights, against Hugging Face's model. It downloads 550 MB."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch
from exported import predictions
from harness import ROOT, rankflow, run
from training import RUN, log, train

NAME = "openai-community/gpt2"
TEXT = "The workers send their gradients to the servers, which add them up and update the weights."
PLAIN = "train.batch_size=1 train.log_every=1 model.dropout.rate=0 model.blocks.dropout=0"


def test_its_logits_and_its_fine_tuning():
    hub, transformers = map(pytest.importorskip, ("huggingface_hub", "transformers"))
    weights = hub.hf_hub_download(NAME, "model.safetensors")
    run(sys.executable, ROOT / "configs/convert_gpt2.py", weights, "gpt2.safetensors")
    shutil.copy(ROOT / "configs/gpt2.yaml", "job.yaml")
    tokens = torch.tensor([transformers.AutoTokenizer.from_pretrained(NAME).encode(TEXT)])
    np.save("tokens.npy", tokens[0])
    plain = f"{PLAIN} inputs.ids.window={tokens.shape[1] - 1}"
    model = transformers.GPT2LMHeadModel.from_pretrained(NAME).eval()

    train(f"{plain} optimizer.learning_rate=1e-30")
    want = model(tokens[:, :-1]).logits.detach().numpy()
    error = np.abs(predictions(data="tokens.npy") - want).max()
    print(f"the logits differ by at most {error:.1e}")
    assert error < 1e-3
    prompt = " ".join(map(str, tokens[0, :5].tolist()))
    flags = ["--prompt", prompt, "--length", "8", "--temperature", "0", "--json"]
    greedy = model.generate(tokens[:, :5], max_new_tokens=8, do_sample=False)[0, 5:].tolist()
    assert json.loads(rankflow("generate", RUN, *flags).stdout)["ids"] == greedy
    shutil.rmtree(RUN)

    train(f"{plain} train.epochs=3")
    optimizer, losses = torch.optim.AdamW(model.parameters(), 3e-5, weight_decay=0.01), []
    for _ in range(3):
        optimizer.zero_grad()
        loss = model(tokens, labels=tokens).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        losses.append(loss.item())
    got = list({line["step"]: line["loss"] for line in log() if "loss" in line}.values())
    print(f"losses: {got}, for {losses}")
    shutil.rmtree(RUN)
    assert losses[2] < 0.8 * losses[0]
    np.testing.assert_allclose(got, losses, rtol=0.02)

"""inference_models.py FOLDER NAME...: writes the models that inference.py measures.

Each becomes NAME.onnx. A Keras model is also a SavedModel in NAME/, from which tf2onnx made that.
"""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

LENGTH = 128  # tokens
PUBLISHED = ("resnet18", "distilbert", "distilgpt2", "minilm")
KERAS = ("keras-dense", "keras-conv", "keras-lstm", "keras-transformer", "keras-mobilenet")


def write_published(name: str, path: Path) -> None:
    import huggingface_hub
    import timm
    import torch
    import transformers

    class Logits(torch.nn.Module):  # type: ignore[misc]
        def __init__(self, model: Any, **options: bool) -> None:
            super().__init__()
            self.model, self.options = model, options

        def forward(self, input_ids: Any, attention_mask: Any) -> Any:
            return self.model(input_ids, attention_mask=attention_mask, **self.options).logits

    if name == "minilm":
        source = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        shutil.copyfile(source, path)
        return
    inputs = {key: torch.ones(2, LENGTH, dtype=torch.int64) for key in ("ids", "attention_mask")}
    if name == "resnet18":
        model = timm.create_model("resnet18.a1_in1k", pretrained=True)
        inputs = {"x": torch.zeros(2, 3, 224, 224)}
    elif name == "distilbert":
        source = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
        model = Logits(transformers.AutoModelForSequenceClassification.from_pretrained(source))
    else:
        source = "distilbert/distilgpt2"
        model = Logits(transformers.AutoModelForCausalLM.from_pretrained(source), use_cache=False)
    torch.onnx.export(
        model.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["logits"],
        dynamic_shapes=tuple({0: "batch"} for _ in inputs),
        external_data=False,
        verbose=False,
    )


def keras_model(name: str) -> Any:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    if name == "keras-mobilenet":
        x = keras.Input((224, 224, 3), name="x")
        base = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
        for norm in base.layers:
            if isinstance(norm, layers.BatchNormalization):
                norm.moving_variance.assign(0.1 * norm.moving_variance)  # or the signal dies away
        return keras.Model(x, base(x))
    if name == "keras-dense":
        y = x = keras.Input((784,), name="x")
        for _ in range(3):
            y = layers.Dense(1024, activation="relu")(y)
    elif name == "keras-conv":
        y = x = keras.Input((64, 64, 3), name="x")
        for filters in (32, 64, 128):
            y = layers.BatchNormalization()(layers.Conv2D(filters, 3, padding="same")(y))
            y = layers.Dropout(0.2)(layers.MaxPooling2D()(layers.ReLU()(y)))
        y = layers.Flatten()(y)
    else:
        x = keras.Input((LENGTH,), dtype="int32", name="ids")
        y = layers.Embedding(20000, 256)(x)
        if name == "keras-lstm":
            y = layers.LSTM(256)(y)
        else:
            for _ in range(2):
                y = layers.LayerNormalization()(y + layers.MultiHeadAttention(4, 64)(y, y))
                wide = layers.Dense(1024, activation="relu")(y)  # tf2onnx lacks GELU's Erfc
                y = layers.LayerNormalization()(y + layers.Dense(256)(wide))
            y = layers.GlobalAveragePooling1D()(y)
    return keras.Model(x, layers.Dense(10)(y))


def write_keras(name: str, path: Path) -> None:
    saved = path.with_name(name)
    keras_model(name).export(saved, verbose=False)
    convert = [sys.executable, "-m", "tf2onnx.convert", "--opset", "18"]
    subprocess.run([*convert, "--saved-model", saved, "--output", path], check=True)


if __name__ == "__main__":
    for wanted in sys.argv[2:]:
        draft = Path(sys.argv[1], f"{wanted}.draft")
        (write_keras if wanted in KERAS else write_published)(wanted, draft)
        draft.rename(draft.with_suffix(".onnx"))

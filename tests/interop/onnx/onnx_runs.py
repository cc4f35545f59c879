"""`rankflow run` on an ONNX file, from arrays to arrays."""

import h5py
import numpy as np
from harness import rankflow


class RefusedError(Exception):
    """The command ended with status 2, and this message."""


def run_model(path, feeds, fetches, folder):
    flags = []
    for number, (name, value) in enumerate(feeds.items()):
        np.save(folder / f"feed{number}.npy", value)
        flags += ["--feed", f"{name}={folder}/feed{number}.npy"]
    for name in fetches:
        flags += ["--fetch", name]
    result = rankflow("run", path, *flags, "--output", folder / "out.h5", status=None)
    if result.returncode == 2:
        raise RefusedError(result.stderr.strip())
    assert result.returncode == 0, result.stderr
    with h5py.File(folder / "out.h5") as file:
        return [np.asarray(file[name]) for name in fetches]

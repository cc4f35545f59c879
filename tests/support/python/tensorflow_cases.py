"""A case is a folder: a graph, its feeds, and what TensorFlow fetched. This needs no TensorFlow.

graph.pb        has the node `init`, and `train` if the case has steps
feeds.npz       by placeholder
expected.npz    by fetch, after `init` and the steps
case.json       ps, workers, steps, the ops that it holds, and the fetches that must fail
"""

import json
import re

import h5py
import numpy as np
from harness import rankflow

RELATIVE, ABSOLUTE = 2e-4, 2e-5
MAX_RETRIES = 20


def write(folder, graph_def, feeds, expected, ps=0, workers=1, steps=0, failing=()):
    folder.mkdir(parents=True)
    (folder / "graph.pb").write_bytes(graph_def.SerializeToString(deterministic=True))
    np.savez(folder / "feeds.npz", **feeds)
    np.savez(folder / "expected.npz", **expected)
    ops = sorted({node.op for node in graph_def.node})
    settings = {"ps": ps, "workers": workers, "steps": steps, "failing": failing, "ops": ops}
    (folder / "case.json").write_text(json.dumps(settings))


def settings_of(folder):
    return json.loads((folder / "case.json").read_text())


def difference(got, want):
    """Why `got` is not `want`, or None."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype} {got.shape}, expected {want.dtype} {want.shape}"
    if want.dtype.kind in "fc":
        same = np.isclose(got, want, rtol=RELATIVE, atol=ABSOLUTE, equal_nan=True)
    else:
        same = got == want
    if np.all(same):
        return None
    at = tuple(np.argwhere(~same)[0].tolist())
    return f"{np.sum(~same)} of {want.size} differ; at {at} it is {got[at]}, expected {want[at]}"


def arguments_for(folder, scratch):
    settings = settings_of(folder)
    words = ["run", folder / "graph.pb", "--init", "init", "--workers", settings["workers"]]
    if settings["ps"]:
        words += ["--ps", settings["ps"]]
    if settings["steps"]:
        words += ["--target", "train", "--steps", settings["steps"]]
    with np.load(folder / "feeds.npz") as feeds:
        for index, name in enumerate(feeds):
            np.save(scratch / f"{index}.npy", feeds[name])
            words += ["--feed", f"{name}={index}.npy"]
    return words


def compare(folder, scratch):
    """Run the case, and list every way in which rankflow disagrees with TensorFlow."""
    words = arguments_for(folder, scratch)
    with np.load(folder / "expected.npz") as file:
        expected = dict(file)
    problems = []
    while expected:
        fetches = [word for name in expected for word in ("--fetch", name)]
        result = rankflow(*words, *fetches, "--output", "got.h5", status=None, cwd=scratch)
        if result.returncode == 0:
            with h5py.File(scratch / "got.h5") as got:
                found = {name: difference(got[name][...], want) for name, want in expected.items()}
            problems += [f"{name}: {why}" for name, why in found.items() if why]
            break
        # One refused node must not hide the rest of a pack, so its scope is left out.
        problems.append(f"exit status {result.returncode}: {result.stderr.strip()}")
        blamed = set(re.findall(r'"([\w.]+)/', result.stderr))
        rest = {name: want for name, want in expected.items() if name.split("/")[0] not in blamed}
        expected = rest if len(rest) < len(expected) and len(problems) < MAX_RETRIES else {}

    for node in settings_of(folder)["failing"]:
        result = rankflow(*words, "--fetch", node, status=None, cwd=scratch)
        if result.returncode != 1 or f'"{node}' not in result.stderr:
            problems.append(f"{node} must fail by name; got {result.returncode}: {result.stderr}")
    return problems

"""Reads a table from a checkpoint's segments, as docs/checkpoints.md describes them."""

from pathlib import Path

import h5py


def segment_paths(checkpoint):
    with h5py.File(Path(checkpoint) / "index.h5") as index:
        return [Path(checkpoint) / f"segment-{k}.h5" for k in range(len(index["segments"]))]


def read_table(checkpoint, dataset, column="rows"):
    """Key to row, in the order of the keys."""
    rows = {}
    for path in segment_paths(checkpoint):
        with h5py.File(path) as segment:
            if dataset in segment:
                group = segment[dataset]
                for key in group["removed"][()].tolist():
                    rows.pop(key, None)
                rows.update(zip(group["keys"][()].tolist(), group[column][()], strict=True))
    return dict(sorted(rows.items()))

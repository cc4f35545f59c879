"""What a module holds besides its parameters and buffers. An export takes all that as constant."""

import contextlib
import copy
import io
import pickle
from collections.abc import Iterator
from typing import Any

import torch

_OF_EVERY_MODULE = set(vars(torch.nn.Module()))


def attributes(module: Any) -> Iterator[tuple[str, Any, str]]:
    """Each as its full name, the part that has it, and its name there."""
    for name, part in module.named_modules():
        for key in [key for key in vars(part) if key not in _OF_EVERY_MODULE]:
            yield f"{name}.{key}".lstrip("."), part, key


@contextlib.contextmanager
def restored(module: Any) -> Iterator[None]:
    """Within the block they are copies, so that changes in place are undone too."""
    parts = list(module.modules())
    tables = [table for part in parts for table in (vars(part), part._parameters, part._buffers)]
    entries = list(map(dict, tables))
    copies = {id(kept): kept for kept in (*parts, *module.parameters(), *module.buffers())}
    try:
        for _, part, key in attributes(module):
            if not callable(vars(part)[key]):
                with contextlib.suppress(Exception):  # a file, a lock, or a tensor with a history
                    vars(part)[key] = copy.deepcopy(vars(part)[key], copies)
        yield
    finally:
        for table, earlier in zip(tables, entries, strict=True):
            table.clear()
            table.update(earlier)


class _Fingerprint(pickle.Pickler):
    """Leaves out code and modules, and a tensor's address."""

    def persistent_id(self, value: Any) -> bytes | None:
        if isinstance(value, torch.Tensor):
            return bytes(value.detach().to_dense().double().numpy().tobytes())
        return b"" if callable(value) else None


def fingerprints(module: Any) -> dict[str, bytes]:
    """By name, of those that can be pickled."""
    found = {}
    for name, part, key in attributes(module):
        with contextlib.suppress(Exception), io.BytesIO() as file:
            _Fingerprint(file).dump(vars(part)[key])
            found[name] = file.getvalue()
    return found

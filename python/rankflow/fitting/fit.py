"""Exports a model, checks the export, trains it, and writes the result back."""

import contextlib
import numbers
import sys
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rankflow import _command, _data, _ranks
from rankflow._library import Error, Status
from rankflow.fitting import check
from rankflow.fitting.source import Source
from rankflow.fitting.task import TARGET, Examples, Loss
from rankflow.model import load
from rankflow.run import Run
from rankflow.training import _folder_of_copies, _os_errors, train


def _source_of(model: Any, loss: Loss) -> Source:
    """Imports no framework that the program has not."""
    if isinstance(model, getattr(sys.modules.get("keras"), "Model", ())):
        from rankflow.fitting.keras3 import KerasSource

        return KerasSource(model, loss)
    if isinstance(model, getattr(sys.modules.get("torch.nn"), "Module", ())):
        from rankflow.fitting.pytorch import TorchSource

        return TorchSource(model, loss)
    message = f"rf.fit takes a torch.nn.Module or a Keras 3 model, not {type(model).__name__}"
    raise Error(message, Status.ARGUMENT)


def _check_arguments(
    optimizer: object,
    batch_size: int,
    out: _data.Path | None,
    keys: Mapping[str, Any],
    flags: Mapping[str, Any],
) -> None:
    def require(condition: bool, message: str) -> None:
        if not condition:
            raise Error(message, Status.ARGUMENT)

    require(
        not _ranks.is_launched(),
        "rf.fit starts its own ranks, so run it without mpirun or srun, and give workers=",
    )
    require(
        isinstance(optimizer, str | Mapping),
        'the optimizer is one of rankflow\'s, as in {"type": "sgd", "learning_rate": 0.1}',
    )
    require(
        isinstance(batch_size, numbers.Integral) and batch_size > 0,
        f"batch_size must be a positive integer, not {batch_size!r}",
    )
    require(out is None or _data.is_path(out), f"out must be a path, not {out!r}")
    require(isinstance(keys, Mapping), f"set must be a dict of config keys, not {keys!r}")
    require(
        out is not None or not flags.get("hostfile"),
        "with hostfile=, give an out= that every host can reach",
    )
    require(
        out is None or not any(Path(out).glob("*")),
        f"{out} is not empty; rf.fit starts from the model's weights, and resumes no run",
    )
    for key in keys:
        require(
            str(key).partition(".")[0] not in ("model", "loss", "data", "inputs")
            and key not in ("train", "train.batch_size"),
            f'rf.fit makes "{key}" from its arguments, so set= cannot change it',
        )


def _validation_data(validation: Any) -> Any:
    if validation is None or isinstance(validation, float):
        return validation
    if isinstance(validation, tuple | list) and len(validation) == 2:
        return Examples.of(*validation).as_data()
    raise Error("validation is a fraction to hold out, or a pair (x, y)", Status.ARGUMENT)


def _seed_of(source: Source) -> int:
    """With a fixed one, every call in a loop would take the same order and the same masks."""
    seed = 0
    for value in source.state().values():
        seed = zlib.crc32(value.tobytes(), seed)
    return seed >> 1


def _checked_export(
    source: Source, examples: Examples, batch_size: int, loss: Loss, scratch: Path
) -> dict[str, Any]:
    """The config's `model` and `loss`."""
    config = {"loss": {**loss.keys, "target": TARGET}}
    export = None
    for size in check.batch_sizes(len(examples), batch_size):
        batch = examples.first(size)
        theirs = check.own_step(source, batch)
        # Traced at the true size, so the check of a smaller batch shows a branch between the two.
        whole = examples.first(min(batch_size, len(examples)))
        export = export or source.export(whole, scratch, set(theirs.gradients))
        job = {**config, "model": export.repeatable}
        check.compare(source, job, batch, theirs, scratch / f"check-{size}")
    assert export
    return {**config, "model": export.model}


class _Muted:
    """sys.stderr, without the command's lines that hold for a config but not for rf.fit."""

    def __init__(self, keeps_run: bool) -> None:
        self._stream = sys.stderr
        self._muted = ["the ONNX model trains with"] + ["Results are in"] * (not keeps_run)

    def write(self, text: str) -> int:
        is_muted = any(words in text for words in self._muted)
        return len(text) if is_muted else self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _write_back(source: Source, folder: Path) -> None:
    trained = load(folder)
    source.write_back(source.after(trained.step, trained.variables))


def fit(
    model: Any,
    x: Any,
    y: Any,
    *,
    loss: str | Mapping[str, Any],
    optimizer: str | Mapping[str, Any],
    batch_size: int = 32,
    epochs: int = 1,
    shuffle: bool = True,
    metrics: Sequence[str] = (),
    validation: float | tuple[Any, Any] | None = None,
    seed: int | None = None,
    out: _data.Path | None = None,
    set: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Run:
    """Trains a torch.nn.Module or a Keras 3 model on rankflow's ranks, in place.

    First it takes one step in both the framework and rankflow, and requires the same loss,
    gradients and statistics. An interrupt writes back the steps so far, and then raises
    KeyboardInterrupt.

    Args:
        x: an array or a tensor; for several inputs, a tuple or a dict of them.
        y: class ids, or targets of the output's shape.
        loss: a type of the config's `loss`, or a dict of that and `label_smoothing` or `delta`.
        optimizer: the config's `optimizer`, with rankflow's formulas and defaults.
        validation: a fraction to hold out, or a pair (x, y).
        seed: of the order and the dropout masks. By default it follows from the weights.
        out: a new folder in which to keep the run. By default nothing is left on disk.
        set: other config keys, as in {"train.micro_batch": 8}.
        flags: those of `train`, as in workers=4, ps=2, quiet=True.

    Raises:
        Error: if the model cannot be trained as its framework would train it, or if the job
            fails. The model is then as it was.
    """
    _check_arguments(optimizer, batch_size, out, set or {}, flags)
    examples, objective = Examples.of(x, y), Loss.of(loss)
    held_out = _validation_data(validation)
    source = _source_of(model, objective)
    with contextlib.ExitStack() as cleanup:
        if sys.stderr:
            stderr: Any = _Muted(keeps_run=out is not None)
            cleanup.enter_context(contextlib.redirect_stderr(stderr))
        with _os_errors():
            if out is None:
                out = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rankflow-"))
                cleanup.enter_context(_command.removed_if_killed(Path(out).absolute()))
            folder = Path(out).absolute()
            scratch = cleanup.enter_context(_folder_of_copies(folder))
            scratch.mkdir(mode=0o700, parents=True)
        config = _checked_export(source, examples, batch_size, objective, scratch) | {
            "metrics": metrics,
            "optimizer": optimizer,
            "train": {"batch_size": batch_size, "epochs": epochs, "shuffle": shuffle},
            "seed": _seed_of(source) if seed is None else seed,
        }
        data = examples.as_data()
        try:
            run = train(config, train=data, validation=held_out, out=folder, set=set, **flags)
        except KeyboardInterrupt:
            with contextlib.suppress(Error):  # it may have come before any step was saved
                _write_back(source, folder)
            raise
        except Error as error:
            if "set model.training." in str(error):  # for what several workers cannot do
                raise check.as_refusal(error) from None
            raise
        _write_back(source, folder)
    return run

"""rf.train: the command's `train`, on ranks that it starts or that are there."""

import contextlib
import glob
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rankflow import _command, _data, _ranks
from rankflow._data import Data
from rankflow._library import Error, Status
from rankflow._settings import as_settings, as_yaml, keys_of
from rankflow.run import Run

Config = _data.Path | Mapping[str, Any]

# Flags for starting ranks, which stand for no key of the config.
_LAUNCH_FLAGS = ("hostfile", "restarts", "min_workers")


@dataclass
class _Job:
    """A call's arguments, with a file for each that was in memory."""

    config: str = ""
    keys: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # for those files, in messages

    @property
    def config_is_copy(self) -> bool:
        return self.config in self.labels

    def reword(self, text: str) -> str:
        if self.config_is_copy:  # the user has never seen its lines
            text = re.sub(re.escape(self.config) + r"(:\d+)+", self.config, text)
        for path, label in self.labels.items():
            text = re.sub(re.escape(path) + r"\b", label, text)
        return text


def _prepare(
    config: Config, splits: Mapping[str, Data], keys: Mapping[str, Any], place: Callable[[str], str]
) -> _Job:
    """`place` gives the path for a temporary file."""
    job = _Job(keys=dict(keys))
    if isinstance(config, Mapping):
        job.config = place("config")
        job.labels[job.config] = "config"
        Path(job.config).write_bytes(_data.encode(as_yaml(config, indent=1)))
    elif _data.is_path(config):
        job.config = os.path.join(".", config) if str(config).startswith("-") else os.fspath(config)
    else:
        raise Error(f"a config is a dict or a path, not {type(config).__name__}", Status.ARGUMENT)
    for split, data in splits.items():
        if data is None:
            continue
        value: Any = data if isinstance(data, int | float) else _data.paths_in(data)
        if value is None:
            value = place(split)
            job.labels[value] = f"the {'training' if split == 'train' else split} data"
            _data.write(data, value)
        job.keys[f"data.{split}"] = (
            value[0] if isinstance(value, list) and len(value) == 1 else value
        )
    return job


@contextlib.contextmanager
def _os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot prepare the run: {error}", Status.IO) from error


# ---- On new ranks ----


@contextlib.contextmanager
def _folder_of_copies(run: Path) -> Iterator[Path]:
    """Within the run's folder, which every host can reach. A refused run leaves nothing.

    A kill of all processes, as by a scheduler, leaves copies behind. Those of a live run look the
    same, so they go only once this run has shown, by succeeding, that the folder was free."""
    earlier = glob.glob(glob.escape(str(run / _data.COPIES)) + "*")
    made = [folder for folder in (run, *run.parents) if not os.path.lexists(folder)]
    copies = run / (_data.COPIES + os.urandom(4).hex())
    try:
        with _command.removed_if_killed(copies):
            yield copies
        for stale in earlier:
            shutil.rmtree(stale, ignore_errors=True)
    finally:
        shutil.rmtree(copies, ignore_errors=True)
        with contextlib.suppress(OSError):
            for folder in made:
                folder.rmdir()


def _as_words(flags: Mapping[str, Any]) -> Iterator[str]:
    for name, value in flags.items():
        if value is not None and value is not False:
            yield "--" + name.replace("_", "-")
            if value is not True:
                yield os.fspath(value) if _data.is_path(value) else str(value)


def _start_ranks(
    config: Config, splits: dict[str, Data], out: str, keys: dict[str, Any], flags: dict[str, Any]
) -> None:
    with _folder_of_copies(Path(out).absolute()) as copies:

        def place(name: str) -> str:
            copies.mkdir(mode=0o700, parents=True, exist_ok=True)
            return str(copies / name)

        with _os_errors():
            job = _prepare(config, splits, keys, place)
        words = ["train", job.config, "--out", out, *["--relative-to-cwd"] * job.config_is_copy]
        words += [word for setting in as_settings(job.keys) for word in ("--set", setting)]
        _command.run([*words, *_as_words(flags)], job.reword)


# ---- On the ranks that are there ----


def _use_ranks(
    config: Config, splits: dict[str, Data], out: str, keys: dict[str, Any], flags: dict[str, Any]
) -> None:
    """Each rank has the data already. Its copies are nameless files, so a kill leaves only links to
    them. The model stores the links' paths, since a descriptor's may come to mean other data."""
    with contextlib.ExitStack() as files:

        def place(name: str) -> str:
            copy = files.enter_context(tempfile.TemporaryFile())
            link = Path(files.enter_context(tempfile.TemporaryDirectory(prefix=_data.COPIES)), name)
            link.symlink_to(f"/proc/self/fd/{copy.fileno()}")
            return str(link)

        with _ranks.together(), _os_errors():
            for name in _LAUNCH_FLAGS:
                if flags.pop(name, None) is not None:
                    raise Error(
                        f"{name}= is for ranks that rankflow starts, and these are started already",
                        Status.ARGUMENT,
                    )
            job = _prepare(config, splits, keys | keys_of(flags), place)
            settings = as_settings(job.keys)
        try:
            _ranks.train(job.config, out, settings, relative_to_cwd=job.config_is_copy)
        except Error as error:
            raise Error(job.reword(str(error)), error.status) from None


def train(
    config: Config,
    *,
    train: Data = None,
    validation: Data = None,
    out: _data.Path | None = None,
    set: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Run:
    """Trains a model, or resumes the run in `out`, with the same bits as `rankflow train`.

    It starts the ranks itself. Under mpirun or srun it uses those that are there, and all of them
    must make the same call. An interrupt saves the run, and then raises KeyboardInterrupt.

    Args:
        config: a path, or a dict, whose own paths start from the current folder.
        train: in place of the config's data: a path, a dict of arrays, or a pandas, Polars or
            Arrow table.
        validation: likewise, or the fraction of `train` to hold out.
        out: the run folder. By default runs/NAME for NAME.yaml, and runs/python for a dict.
        set: config keys to override, as in {"train.epochs": 3}.
        flags: the command's other flags, as in workers=4, ps=2, wire_dtype="bfloat16", quiet=True.

    Raises:
        Error: with the command's message. No rank that was started is left running.
    """
    if out is None:
        out = f"runs/{Path(config).stem if isinstance(config, str | os.PathLike) else 'python'}"
    splits = {"train": train, "validation": validation}
    start = _use_ranks if _ranks.is_launched() else _start_ranks
    start(config, splits, os.fspath(out), dict(set or {}), flags)
    return Run(out)

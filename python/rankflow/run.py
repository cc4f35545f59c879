"""A run's results, as its folder has them."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankflow import _data
from rankflow._library import COMMAND, Error, Status


def _watch(*words: _data.Path) -> str:
    command = [_data.encode(word) for word in (COMMAND, "watch", "--once", *words)]
    # With a rank's variables, the command would take itself for that rank, and join MPI to fail.
    env = {k: v for k, v in os.environ.items() if k.startswith(("LANG", "LC_", "LD_"))}
    result = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if result.returncode:
        raise Error(result.stderr.decode(errors="replace").strip().removeprefix("rankflow: "))
    return result.stdout.decode(errors="replace")


@dataclass(frozen=True, repr=False)
class Plot:
    """A run's curves. A notebook shows the picture, and a terminal the text."""

    svg: str
    text: str

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return self.text.rstrip()


class Run:
    """What `train` returns. `Run(folder)` reads an earlier one. It can stand for its path.

    Attributes:
        folder: the run folder.
        summary: summary.json.
        metrics: the summary's metrics, by name.
        finished: false if the run was stopped early, and the same call would go on with it.
        history: the lines of metrics.jsonl.
    """

    def __init__(self, folder: _data.Path) -> None:
        self.folder = Path(folder).absolute()
        try:
            self.summary: dict[str, Any] = json.loads((self.folder / "summary.json").read_bytes())
            lines = (self.folder / "metrics.jsonl").read_bytes().splitlines()
            self.history: list[dict[str, Any]] = [json.loads(line) for line in lines]
        except (OSError, ValueError) as error:
            raise Error(f"{os.fspath(folder)} has no results: {error}", Status.IO) from error
        self.metrics: dict[str, float] = self.summary["metrics"]
        self.finished: bool = self.summary["finished"]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        state = "finished" if self.finished else "stopped"
        scores = "".join(f", {k} {v:#.4g}" for k, v in self.metrics.items() if v is not None)
        return (
            f"<rankflow.Run {self.folder}: {state} at step {self.summary['global_step']}{scores}>"
        )

    def plot(
        self, *metrics: str, log: bool = False, smooth: float = 0, output: _data.Path | None = None
    ) -> Plot:
        """Draws the curves, as `rankflow watch` does.

        Args:
            metrics: such as "loss" or "val_loss"; by default, all.
            log: use logarithmic scales.
            smooth: the weight, from 0 to 0.999, with which training curves are smoothed.
            output: an SVG file to write as well.
        """
        words = [str(self.folder), "--smooth", str(smooth), *["--log"] * log]
        words += [word for name in metrics for word in ("--metric", name)]
        with tempfile.TemporaryDirectory(prefix="rankflow-") as scratch:
            picture = Path(output or Path(scratch, "curves.svg")).absolute()
            _watch(*words, "--output", picture)
            return Plot(picture.read_text(encoding="utf-8"), _watch(*words))

"""What rf.fit needs of a framework."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from rankflow._columns import Array
from rankflow._library import Error, Status
from rankflow.fitting.task import Examples

# Weights and statistics, under the names that they have in a run.
State = dict[str, Array]


@dataclass(frozen=True)
class Step:
    """One step of training, up to where an optimizer would begin."""

    loss: float
    gradients: State  # of the weights that have one
    state: State  # all of it, after the forward pass
    logits: Array | None = None  # the output, if the loss has taken it for those


@dataclass(frozen=True)
class Export:
    """A config's `model` section for training, and one for the check."""

    model: dict[str, Any]
    repeatable: dict[str, Any]


class Source(Protocol):
    """A live model with its loss. Only write_back() leaves it changed."""

    framework: str

    def state(self) -> State:
        """A copy of the present values."""

    def step(self, batch: Examples, state: State) -> Step:
        """The framework's own, from `state`."""

    def export(self, batch: Examples, folder: Path, trained: set[str]) -> Export:
        """Writes files, in which only the weights in `trained` are trained."""

    def after(self, steps: int, variables: Mapping[str, Array]) -> State:
        """The whole state, given the variables of a run that has taken that many steps."""

    def write_back(self, state: State) -> None: ...


def refusal(cause: str) -> Error:
    return Error(f"rf.fit cannot train this model faithfully: {cause}", Status.UNSUPPORTED)


@contextlib.contextmanager
def refusing(what_failed: str) -> Iterator[None]:
    """Around the user's code and the framework's, which may raise anything."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        summary = " ".join(str(cause).strip().split("\n\n")[0].split())[:400]
        raise refusal(f"{what_failed}: {type(cause).__name__}: {summary}") from error

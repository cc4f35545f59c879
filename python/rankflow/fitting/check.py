"""Takes one step in the framework and one in rankflow, and refuses a model if they differ.

No list of what an export may lose could be complete, so this is what rf.fit relies on."""

import contextlib
import io
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rankflow._columns import Array
from rankflow._library import Error
from rankflow.fitting.source import Source, Step, refusal
from rankflow.fitting.task import Examples
from rankflow.model import load
from rankflow.training import train

_MAX_EXAMPLES = 32

# The parts of an importer's message that speak of a config, which the user has not written.
_OF_THE_GRAPH = re.compile(r"^config: (model\.graph: )?|, or set model\.training\..*")

# SGD moves a weight so far at this rate that the move gives back all of the gradient's digits.
_RATE = 2.0**20

# Of a tensor's norm. A gradient that should be 0, as a bias's before a batch norm, is all rounding,
# so it is measured against the largest one too.
_GRADIENT_TOLERANCE, _OF_LARGEST_GRADIENT = 1e-3, 1e-6
_TOLERANCE = 1e-4

# Deep networks magnify rounding. A difference is also allowed if it is within _MARGIN times what
# the framework's own step changes by when its weights are moved by _NUDGE of their size,
# but never beyond _AT_MOST of the tensor's norm.
_NUDGE, _MARGIN, _AT_MOST = 1e-6, 10, 0.1

_LIKELY_CAUSES = {
    "the loss": "code that depends on the batch's size, or a layer after a softmax or sigmoid",
    "the gradient": "a hook or a custom gradient",
    "the new value": "where the forward pass changes it",
}


def batch_sizes(examples: int, batch_size: int) -> list[int]:
    """Those of an epoch, or smaller ones in their place. A model may depend on the size."""
    sizes = [min(examples, batch_size, _MAX_EXAMPLES)]
    last = min(examples % batch_size, _MAX_EXAMPLES - 1)
    return sizes + [last] * (last not in (0, *sizes))


def _norm(array: Array | float) -> float:
    return float(np.linalg.norm(np.ravel(array).astype(np.float64)))


def as_refusal(error: Error) -> Error:
    """For one in which the importer turns the model down."""
    return refusal(_OF_THE_GRAPH.sub("", str(error)))


def _step_in_rankflow(
    source: Source, config: Mapping[str, Any], batch: Examples, theirs: Step, out: Path
) -> Step:
    one_step = {
        "optimizer": {"type": "sgd", "learning_rate": _RATE},
        "train": {"batch_size": len(batch), "steps": 1, "shuffle": False, "log_every": 1},
        "logging": {"tensorboard": False},
    }
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            run = train({**config, **one_step}, train=batch.as_data(), out=out)
    except Error as error:
        if _OF_THE_GRAPH.match(str(error)):
            raise as_refusal(error) from None
        raise
    state = source.after(1, load(run).variables)
    gradients = {name: (theirs.state[name] - state[name]) / _RATE for name in theirs.gradients}
    return Step(next(line["loss"] for line in run.history if "loss" in line), gradients, state)


def _quantities(step: Step) -> Iterator[tuple[str, Array, float]]:
    """Each with its description, and the distance that rounding accounts for."""
    yield "the loss", np.array(step.loss), _TOLERANCE * (abs(step.loss) + 0.01)
    largest = max(map(_norm, step.gradients.values()))
    for name, value in reversed(step.gradients.items()):  # a fault spreads towards the input
        allowed = _GRADIENT_TOLERANCE * _norm(value) + _OF_LARGEST_GRADIENT * largest
        yield f'the gradient of "{name}"', value, allowed
    for name, value in step.state.items():
        if name not in step.gradients:
            allowed = _TOLERANCE * (_norm(value) + 0.01) if value.dtype.kind == "f" else 0
            yield f'the new value of "{name}"', value, allowed


def _distances(step: Step, other: Step) -> dict[str, float]:
    others = {what: value for what, value, _ in _quantities(other)}
    return {
        # Masks hold infinities, which cannot be subtracted.
        what: 0 if np.array_equal(value, others[what]) else _norm(others[what] - 1.0 * value)
        for what, value, _ in _quantities(step)
    }


def _rounding(source: Source, batch: Examples, theirs: Step) -> dict[str, float]:
    """How far each quantity of the framework's step moves when the weights are nudged."""
    state, random = source.state(), np.random.default_rng(0)
    if not math.isclose(source.step(batch, state).loss, theirs.loss, rel_tol=_NUDGE):
        raise refusal(
            f"in {source.framework}, the same step gives another loss each time, so it cannot be "
            "checked; draw random numbers with the framework's own layers"
        )
    for name in theirs.gradients:
        nudged = state[name] * random.normal(1, _NUDGE, state[name].shape)
        state[name] = np.asarray(nudged, np.float32)
    return _distances(theirs, source.step(batch, state))


def _gives_probabilities(source: Source, batch: Examples, theirs: Step) -> bool:
    """Where the loss takes them for logits, as both sides do if a slice or a TimeDistributed hides
    the last softmax or sigmoid. True logits leave [0, 1] when the weights are moved far."""

    def is_bounded(step: Step) -> bool:
        return step.logits is not None and bool(0 <= step.logits.min() <= step.logits.max() <= 1)

    if not is_bounded(theirs):
        return False
    state, random = source.state(), np.random.default_rng(0)
    moves = {name: random.standard_normal(state[name].shape, "f4") for name in theirs.gradients}
    moved = (
        state | {name: np.asarray(state[name] + far * move) for name, move in moves.items()}
        for far in (1, -1, 4, -4)
    )
    return all(is_bounded(source.step(batch, other)) for other in moved)


def own_step(source: Source, batch: Examples) -> Step:
    """The framework's, from the model's present weights."""
    step = source.step(batch, source.state())
    if not step.gradients:
        raise refusal("the loss depends on no weight that is trainable")
    if not all(map(math.isfinite, [step.loss, *map(_norm, step.gradients.values())])):
        raise refusal(f"in {source.framework}, the first loss or its gradient is not finite")
    if _gives_probabilities(source, batch, step):
        raise refusal(
            "its output stays between 0 and 1, but the loss would take it for logits; leave out "
            "the last softmax or sigmoid"
        )
    return step


def compare(
    source: Source, config: Mapping[str, Any], batch: Examples, theirs: Step, out: Path
) -> None:
    """Raises Error unless a job with `config` repeats `theirs`. `out` is for its run."""
    found = _distances(theirs, _step_in_rankflow(source, config, batch, theirs, out))
    noise = None
    for what, value, allowed in _quantities(theirs):
        if found[what] <= allowed:
            continue
        if noise is None:
            noise = _rounding(source, batch, theirs)
        if not found[what] <= min(_MARGIN * noise[what], _AT_MOST * _norm(value)):
            likely = _LIKELY_CAUSES[what.partition(" of ")[0]]
            raise refusal(
                f"on a batch of {len(batch)}, {what} has the size {_norm(value):.3g} in "
                f"{source.framework}, and rankflow's is {found[what]:.3g} away; look for {likely}"
            )

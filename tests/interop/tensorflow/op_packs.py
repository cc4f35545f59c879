"""Packs many cases of single ops into one graph, because a launch costs more than they do."""

import contextlib
import multiprocessing

import array_ops  # noqa: F401
import image_ops  # noqa: F401
import linalg_ops  # noqa: F401
import math_ops  # noqa: F401
import numpy as np
import tensorflow_cases as cases
from draw import MAKERS, Draw, accepted_dtypes, tf

PER_SESSION = 60
PER_PACK = 600
ATTEMPTS = 6  # for each case, since TensorFlow refuses some corners of its own attribute space
REFUSALS = (ValueError, TypeError, LookupError, tf.errors.OpError)


def plain_session():
    """Runs the graph's own kernels, where TensorFlow would first fold and fuse them."""
    config = tf.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return tf.Session(config=config)


def gradients_of(c, y):
    """TensorFlow's own gradient nodes, which are what a training graph brings along."""
    xs = [x for x in c.inputs if x.dtype.is_floating]
    if not (c.differentiable and xs and y.dtype.is_floating):
        return []
    with contextlib.suppress(*REFUSALS):
        return [
            tf.convert_to_tensor(dx) for dx in tf.gradients(tf.nn.softsign(y), xs) if dx is not None
        ]
    return []


def add_case(rng, op, dtype, name):
    """Returns its feeds and its fetches."""
    c = Draw(rng, op, dtype)
    with tf.name_scope(name):
        results = tf.nest.flatten(MAKERS[op][0](c))
        if c.chance(0.4):
            results += gradients_of(c, results[0])
        return c.feeds, [tf.identity(result, name="result").op.name for result in results]


def evaluate(session, feeds, fetches):
    feeds = {f"{name}:0": value for name, value in feeds.items()}
    return session.run({name: f"{name}:0" for name in fetches}, feeds)


def send_results(graph, built, pipe):
    with graph.as_default(), plain_session() as session:
        for feeds, fetches in built:
            try:
                pipe.send(evaluate(session, feeds, fetches))
            except tf.errors.OpError:
                pipe.send(None)


def evaluate_apart(graph, built):
    """Each case's results, or None. Some cases abort TensorFlow, so a child process runs them."""
    results = []
    while len(results) < len(built):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        arguments = graph, built[len(results) :], sender
        child = multiprocessing.get_context("fork").Process(target=send_results, args=arguments)
        child.start()
        sender.close()
        with receiver:
            try:
                while len(results) < len(built):
                    results.append(receiver.recv())
            except EOFError:
                print("TensorFlow crashed on", built[len(results)][1][0])
                results.append(None)
        child.join()
    return results


class Pack:
    def __init__(self):
        self.graph_def = tf.GraphDef(node=[tf.NodeDef(name="init", op="NoOp")])
        self.feeds, self.expected = {}, {}
        self.tried = 0

    def add(self, rng, wanted):
        """Draw a case for each (op, dtype), and return those that TensorFlow refused."""
        refused, pairs, built, scopes = [], [], [], set()
        with tf.Graph().as_default() as graph:
            for op, dtype in wanted:
                self.tried += 1
                try:
                    built.append(add_case(rng, op, dtype, f"{op}.{dtype}.{self.tried}"))
                    pairs.append((op, dtype))
                except REFUSALS:
                    refused.append((op, dtype))
        outcomes = zip(pairs, built, evaluate_apart(graph, built), strict=True)
        for pair, (feeds, fetches), results in outcomes:
            if results is None:
                refused.append(pair)
                continue
            self.feeds |= feeds
            self.expected |= results
            scopes.add(fetches[0].split("/")[0])
        whole = graph.as_graph_def()
        self.graph_def.node.extend(n for n in whole.node if n.name.split("/")[0] in scopes)
        self.graph_def.versions.CopyFrom(whole.versions)
        return refused


def write_pack(folder, rng, wanted):
    """Returns the pairs of op and dtype for which it found no case."""
    pack = Pack()
    for _ in range(ATTEMPTS):
        batches = [wanted[i : i + PER_SESSION] for i in range(0, len(wanted), PER_SESSION)]
        wanted = [pair for batch in batches for pair in pack.add(rng, batch)]
    cases.write(folder, pack.graph_def, pack.feeds, pack.expected)
    return wanted


def write(folder, rng, small, only=None):
    """Cases of each op in each of its dtypes; or if `small`, a few in some.

    It forks, so it must come before any session of this process.
    """
    wanted = []
    for op, (_, attribute, weight) in sorted(MAKERS.items()):
        pairs = [(op, dtype) for dtype in accepted_dtypes(op, attribute)] * weight * 2
        if small:
            pairs = [pairs[i] for i in rng.permutation(len(pairs))[: min(1 + weight, 3)]]
        wanted += pairs if not only or op in only else []
    missed = []
    for i in range(0, len(wanted), PER_PACK):
        name = f"ops-{wanted[i][0]}-{i // PER_PACK}"
        missed += write_pack(folder / name, rng, wanted[i : i + PER_PACK])
    print(f"{len(wanted) - len(missed)} cases of single ops; TensorFlow refused {sorted(missed)}")
    if never := [pair for pair in set(missed) if missed.count(pair) == wanted.count(pair)]:
        raise SystemExit(f"there is no case of {never}")


def write_failures(folder):
    """Nodes that fail in TensorFlow on what they are fed. They run on a server."""
    with tf.Graph().as_default() as graph:
        feeds = {"ids": np.int32([1, 7, 0])}
        ids, table = tf.placeholder(tf.int32, [3], name="ids"), tf.ones([3, 4])
        with tf.device("/job:ps/task:0"):
            failing = [
                tf.gather(table, ids, name="gather"),
                tf.math.unsorted_segment_sum(table, ids, 3, name="segments"),
                tf.raw_ops.SparseSoftmaxCrossEntropyWithLogits(features=table, labels=ids)[0],
                tf.raw_ops.FloorDiv(x=ids, y=ids),
                tf.raw_ops.FloorMod(x=ids, y=ids),
            ]
        tf.no_op(name="init")
    names = [tensor.op.name for tensor in failing]
    with local_copy(graph).as_default(), plain_session() as session:
        for name in names:
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                evaluate(session, feeds, [name])
                raise SystemExit(f"{name} does not fail in TensorFlow")
    cases.write(folder / "failures", graph.as_graph_def(), feeds, {}, ps=1, failing=names)


def local_copy(graph):
    """The graph without its placement, for one process to run."""
    graph_def = graph.as_graph_def()
    bodies = [node for function in graph_def.library.function for node in function.node_def]
    for node in [*graph_def.node, *bodies]:
        node.device = ""
    with tf.Graph().as_default() as copy:
        tf.import_graph_def(graph_def, name="")
    return copy

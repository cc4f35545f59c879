"""Graphs about variables: each op that writes one, the order of reads and writes, and what
TensorFlow 1 programs put around them."""

import inspect
import itertools

import numpy as np
import tensorflow_cases as cases
from draw import DTYPES, Draw, accepted_dtypes, tf
from op_packs import evaluate, local_copy, plain_session

RULES = "GradientDescent Momentum KerasMomentum Adagrad AdagradV2 RMSProp CenteredRMSProp Adam"
RULES += " AdamWithAmsgrad Ftrl FtrlV2"
APPLIES = [
    kind + form + rule
    for kind, form, rule in itertools.product(
        ("", "Resource"), ("Apply", "SparseApply"), RULES.split()
    )
    if hasattr(tf.raw_ops, kind + form + rule)
]
SCATTERS = [
    f"{kind}Scatter{how}"
    for kind in ("", "Resource")
    for how in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max")
]
SLOTS = {"var": 0, "accum": 1, "linear": 0, "m": 0, "v": 1, "vhat": 1, "ms": 4, "mg": 0, "mom": 0}
ROWS = 1100  # enough to be cut over servers


def somewhere(c):
    """A variable on /job:ps, with no task, is cut into shards."""
    return tf.device(c.choice("/job:ps", "/job:ps/task:1", "/job:worker/task:1", "/cpu:0"))


def variable(c, value, resource):
    with somewhere(c):
        return tf.Variable(value, use_resource=resource)


def written(v):
    return v.handle if hasattr(v, "handle") else v


def fed(c, array):
    tensor = tf.placeholder(array.dtype, c.choice(array.shape, [None] * array.ndim))
    c.feeds[tensor.op.name] = array
    return tensor


def numbers(c, shape, low, high):
    """Large arrays repeat, with a prime period, so that the fixtures compress."""
    values = c.rng.uniform(low, high, 37)
    if c.dtype.kind == "c":
        values = values + 0.1j * c.rng.uniform(-1, 1, 37)
    values = np.resize(values, shape)
    return np.asarray(values > (low + high) / 2 if c.dtype == bool else values).astype(c.dtype)


def add_apply(c):
    function = getattr(tf.raw_ops, c.op)
    is_sparse = "Sparse" in c.op
    shape = [c.choice(5, 5, 5, ROWS), 2] if is_sparse else c.choice([], [3, 2], [7], [ROWS, 2])
    place, variables, arguments = somewhere(c), [], {}
    with place:
        for name in filter(SLOTS.__contains__, inspect.signature(function).parameters):
            start = numbers(c, shape, SLOTS[name] - 0.5, SLOTS[name] + 0.5)
            variables.append(tf.Variable(start, use_resource="Resource" in c.op))
            arguments[name] = written(variables[-1])
    for name, parameter in inspect.signature(function).parameters.items():
        if name in ("grad", "delta"):
            arguments[name] = fed(c, numbers(c, [3, 2] if is_sparse else shape, -1, 1))
        elif name == "indices":
            ids = c.rng.choice(shape[0], 3, replace=False)
            arguments[name] = fed(c, ids.astype(c.choice(np.int32, np.int64)))
        elif name == "lr_power":
            arguments[name] = c.dtype.type(c.choice(-0.5, -0.7))
        elif name in ("use_nesterov", "use_locking", "update_slots"):
            arguments[name] = c.chance()
        elif name not in arguments and parameter.default is parameter.empty:
            arguments[name] = numbers(c, [], 0.2, 0.8)
    with somewhere(c):
        return function(**arguments), variables


def add_scatter(c):
    shape = c.choice([6], [6, 2], [5, 2, 3], [ROWS, 8])
    v = variable(c, numbers(c, shape, 20, 100), "Resource" in c.op)
    ids = c.rng.integers(0, shape[0], c.choice([], [0], [4], [2, 3]))
    updates = numbers(c, c.choice([*ids.shape, *shape[1:]], []), 1, 4)
    ids = fed(c, np.asarray(ids).astype(c.choice(np.int32, np.int64)))
    function = getattr(tf.raw_ops, c.op)
    inputs = zip(inspect.signature(function).parameters, (written(v), ids, fed(c, updates)))  # noqa: B905
    with somewhere(c):
        return function(**dict(inputs)), [v]


def add_writes(c, small):
    """Returns what to fetch, as do the functions below."""
    updates, results = [], []
    for op in APPLIES + SCATTERS:
        dtypes = accepted_dtypes(op, "dtype" if op.startswith("ResourceScatter") else "T")
        if op in APPLIES and any(rule in op for rule in ("Centered", "Ftrl", "Keras", "Amsgrad")):
            dtypes = [dtype for dtype in dtypes if "float" in dtype]
        for dtype in [c.choice(*dtypes)] if small else dtypes:
            one = Draw(c.rng, op, dtype)
            with tf.name_scope(f"{op}.{dtype}"):
                update, variables = (add_apply if op in APPLIES else add_scatter)(one)
                results += [v[-6:] if small and v.shape.rank else v for v in variables]
            updates.append(update)
            c.feeds |= one.feeds
    tf.group(updates, name="train")
    return results


def add_orders(c, small):
    """Reads before and after writes, wherever TensorFlow leaves no doubt about their order."""
    updates, results = [], []
    for resource, dtype in itertools.product((False, True), ["int32"] if small else DTYPES):
        c.dtype = np.dtype(dtype)
        a, b, seen = (variable(c, numbers(c, [4], 1, 9), resource) for _ in range(3))
        old_a, old_b = (tf.concat([v[:1], v[1:]], 0) for v in (a, b))
        with tf.control_dependencies([old_a, old_b]):
            swap = tf.group(tf.assign(a, old_b), tf.assign(b, old_a))
        with tf.control_dependencies([swap]), somewhere(c):
            updates.append(tf.assign(seen, tf.stack([a.read_value()[0], old_a[0], *[b[1]] * 2])))
        results += [a, b, seen, tf.is_variable_initialized(a)]

    counter, total = (variable(c, np.float32(1), True) for _ in range(2))
    before = counter.read_value()
    with tf.control_dependencies([before]):
        doubled = counter.assign_add(before, read_value=False)
    with tf.control_dependencies([doubled]):
        handle = tf.identity(counter.handle)
    after = tf.raw_ops.ReadVariableOp(resource=handle, dtype=tf.float32)
    updates.append(total.assign_sub(after * 10 + before))
    twin = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name=total.op.name)
    results += [counter, tf.raw_ops.ReadVariableOp(resource=twin, dtype=tf.float32)]

    table = variable(c, c.rng.normal(size=[ROWS, 3]), True)
    chained = tf.scatter_add(tf.assign(variable(c, [1.0, 2.0], False), [3.0, 4.0]), [1], [before])
    never_set = tf.Variable([1], collections=["other"], use_resource=True)
    results += [tf.gather(table, fed(c, np.int32([[5, ROWS - 1], [5, 0]]))), chained]
    results += [tf.raw_ops.VariableShape(input=table.handle), tf.is_variable_initialized(never_set)]
    results += [tf.is_variable_initialized(table), *tf.identity_n([before, np.int8([1, 2])])]
    for resource in (False, True):
        with tf.device(c.choice("/job:ps/task:1", "/job:worker/task:1", "/cpu:0")):
            grid = tf.Variable(c.rng.normal(size=[4, 5]), use_resource=resource)
        with tf.control_dependencies([grid[1:, ::-2].assign(grid[0, :3] * 2)]):
            updates.append(grid[::-1, ::-1].assign(grid.read_value() * 0.5))
        results.append(grid)
    drawn = tf.random.uniform_candidate_sampler([[0]], 1, 3, False, 1000).sampled_candidates
    tally = variable(c, np.zeros(3, np.int64), True)
    results.append(tally)
    tf.group(updates, tally.assign_add(drawn), name="train")
    return results


def add_program(c, optimizer, resource):
    """A model as TensorFlow's guides wrote them, with much that the run does not need."""
    c.dtype = np.dtype("float32")
    setter = tf.train.replica_device_setter(ps_tasks=2, worker_device="/job:worker/task:1")
    with tf.device(setter), tf.variable_scope("model", use_resource=resource):
        ids = fed(c, c.rng.integers(0, 20, [12]))
        labels = fed(c, numbers(c, [4, 1], -1, 1))
        is_training = fed(c, np.array(c.chance()))
        scale = tf.placeholder_with_default(0.5, [])
        partitioner = tf.fixed_size_partitioner(3)
        table = tf.get_variable("table", [20, 6], partitioner=partitioner)
        places = [[i // 3, i % 3] for i in range(12)]
        bags = tf.SparseTensor(places, ids, [4, 3])
        distinct, at = tf.unique(bags.values)
        rows = tf.gather(tf.nn.embedding_lookup(table, distinct), at)
        x = tf.math.unsorted_segment_sum(rows, bags.indices[:, 0], 4)
        x = tf.cond(is_training, lambda: tf.nn.dropout(x, rate=0.25, seed=3), lambda: x * scale)
        kernel = tf.get_variable("kernel", [6, 1], partitioner=partitioner)
        loss = tf.reduce_mean(tf.square(tf.matmul(x, kernel) - labels))
        loss += 0.1 * tf.reduce_mean(tf.square(tf.nn.embedding_lookup(table, distinct)))
        step = tf.train.get_or_create_global_step()
        update = optimizer.minimize(loss, step)
    tf.group(update, name="train")
    tf.summary.scalar("loss", loss)
    tf.summary.merge_all()
    tf.train.Saver(sharded=True)
    tf.report_uninitialized_variables().mark_used()
    tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0])
    return [loss, *tf.global_variables()]


def write_case(folder, rng, build, *arguments, as_meta_graph=False):
    c = Draw(rng, "", "float32")
    with tf.Graph().as_default() as graph:
        tf.set_random_seed(c.integer(1, 1000))
        results = [tf.convert_to_tensor(result) for result in build(c, *arguments)]
        scopes = [result.op.name.split("/")[0] for result in results]
        fetches = [
            tf.identity(result, name=f"{scope}/result").op.name
            for scope, result in zip(scopes, results, strict=True)
        ]
        tf.variables_initializer(tf.global_variables(), name="init")
        message = tf.train.export_meta_graph() if as_meta_graph else None
    with local_copy(graph).as_default(), plain_session() as session:
        for target in ["init"] + ["train"] * 3:
            session.run(target, {f"{name}:0": value for name, value in c.feeds.items()})
        expected = evaluate(session, c.feeds, fetches)
    graph_def = graph.as_graph_def()
    nodes = [graph_def.node[i] for i in rng.permutation(len(graph_def.node))]
    shuffled = tf.GraphDef(node=nodes, versions=graph_def.versions)
    cases.write(folder, shuffled, c.feeds, expected, ps=2, workers=2, steps=3)
    if message:
        (folder / "graph.pb").write_bytes(message.SerializeToString(deterministic=True))


def write(folder, rng, small):
    write_case(folder / "variables-writes", rng, add_writes, small)
    write_case(folder / "variables-orders", rng, add_orders, small)
    optimizers = {
        "adam": lambda: tf.train.AdamOptimizer(0.05, epsilon=1e-2),
        "sgd": lambda: tf.train.GradientDescentOptimizer(0.1),
        "ftrl": lambda: tf.train.FtrlOptimizer(0.1),
    }
    every = list(itertools.product(optimizers, (False, True)))
    had_functions = tf.control_flow_v2_enabled()
    tf.disable_control_flow_v2()
    for name, resource in every[:1] if small else every:
        case = folder / f"variables-program-{name}-{'resource' if resource else 'ref'}"
        write_case(case, rng, add_program, optimizers[name](), resource, as_meta_graph=not resource)
    if had_functions:
        tf.enable_control_flow_v2()

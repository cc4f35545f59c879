"""Small TensorFlow 1 programs. `cases.py OUTPUT [NAME...]` pickles what each returns or raises.

Each runs in both of TensorFlow's forms: ref variables with Switch and Merge, and resource variables
with If and While. They use nothing whose result TensorFlow leaves to a race."""

import collections
import glob
import os
import pickle
import sys
import threading
import traceback

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2

CASES, REFUSED = {}, {}
FORMS = "ref", "resource"


def case(function):
    CASES[function.__name__] = function


def refused(*words):
    """TensorFlow runs it, and rankflow must say why it does not."""

    def register(function):
        case(function)
        REFUSED[function.__name__] = words

    return register


def session(**config):
    s = tf.Session(config=tf.ConfigProto(**config))
    s.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    return s


def failure(run, *arguments, **keywords):
    try:
        run(*arguments, **keywords)
    except Exception as error:
        return type(error).__name__
    return "nothing failed"


def until_end(s, fetches):
    results = []
    try:
        while True:
            results.append(s.run(fetches))
    except tf.errors.OutOfRangeError:
        return results


def in_python(function, *inputs, dtype=tf.float32, shape=None):
    y = tf.py_func(function, list(inputs), dtype)
    y.set_shape(shape)
    return y


# ---- Sessions ----


@case
def nested_fetches():
    x = tf.placeholder(tf.float32, name="x")
    pair = collections.namedtuple("pair", "a b")
    sparse = tf.SparseTensor([[0, 1]], [x], [2, 2])
    fetches = {"p": pair(x + 1, [x, (tf.no_op(), "x:0")]), "s": sparse, "t": tf.constant("a\0")}
    got = session().run(fetches, {"x:0": 3})
    return got["p"].a, got["p"].b, tuple(got["s"]), got["t"]


@case
def any_tensor_can_be_fed():
    w = tf.Variable(2.0)
    a, b = tf.split(tf.range(4.0), 2)
    default = tf.placeholder_with_default(5.0, [])
    c = tf.constant(7.0)
    y, s = a * w + b + default + c, session()
    sparse = tf.sparse_placeholder(tf.float32)
    fed = {sparse: ([[0, 1]], [3.0], [2, 2])}
    feeds = {}, {a: [9, 9]}, {b: [0, 0], default: 1}, {c: 0}
    return [s.run(y, feed) for feed in feeds], s.run(tf.sparse.to_dense(sparse), fed)


@case
def dtypes():
    s, results = session(), []
    for dtype in tf.float16, tf.bfloat16, tf.float64, tf.int8, tf.uint8, tf.complex64, tf.int64:
        x = tf.placeholder(dtype)
        y = s.run(x + x, {x: [1, 2]})
        results += y.dtype.name, y.astype(complex), s.run(x + x, {x: np.zeros((0, 2))}).shape
    return results


@case
def a_graph_grows_between_runs():
    w = tf.Variable([1.0, 2.0])
    s, results = session(), []
    for i in range(70):  # more plans than a session keeps
        s.run(w.assign_add([i, 1]))
        results.append(s.run(tf.reduce_sum(w)))
    late = tf.Variable(w * 2)
    s.run(late.initializer)
    w.load([5, 6], s)
    return results, s.run([w, late])


@case
def sessions_and_graphs_keep_apart():
    w = tf.Variable(1, name="w")
    first, second = session(), session()
    first.run(w.assign(5))
    with tf.Graph().as_default():
        other = tf.Variable(3.0, name="w")
        third = session()
    return first.run(w), second.run(w), third.run(other), failure(third.run, w)


@case
def a_container_is_no_scope():
    with tf.container("a"):
        inside = tf.Variable(1.0, name="w")
    outside = tf.Variable(2.0, name="a/w")
    return session().run([inside, outside])


@case
def fetches_beside_an_update():
    """TensorFlow copies a fetched ref variable when the run is over."""
    w, step = (tf.Variable(x, use_resource=False) for x in ([1.0, 2.0], 0))
    train, s = tf.train.GradientDescentOptimizer(0.1).minimize(tf.nn.l2_loss(w), step), session()
    return [s.run([train, step, w]) for _ in range(2)]


@case
def callables():
    x, w = tf.placeholder(tf.float32), tf.Variable(1.0)
    s = session()
    s.make_callable(w.assign_add(1).op)()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    traced = s.run(w, options=options, run_metadata=tf.RunMetadata())
    as_keras_does = config_pb2.CallableOptions(feed=[x.name], fetch=[(w + x).name])
    quick = s._make_callable_from_options(as_keras_does)(np.array(3, np.float32))
    return s.make_callable([w * x], [x])(4), s.make_callable(w)(), traced, quick


@case
def threads_share_a_session():
    count = tf.Variable(0)
    add, s = count.assign_add(1, use_locking=True), session()
    threads = [threading.Thread(target=lambda: [s.run(add) for _ in range(50)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return s.run(count)


@case
def errors():
    x, w = tf.placeholder(tf.float32, name="x"), tf.Variable(1.0)
    s, unset = session(), tf.Session()
    with tf.device("/gpu:3"):
        misplaced = x * 2
    soft = tf.Session(config=tf.ConfigProto(allow_soft_placement=True))
    pruned = tf.Session(config=tf.ConfigProto(graph_options={"place_pruned_graph": True}))
    results = [
        failure(pruned.run, x + 1),
        failure(pruned.run, w + 1),
        failure(pruned.run, tf.gather([1, 2], tf.cast(x, tf.int32)), {x: 5}),
        failure(pruned.run, tf.matmul(x, x), {x: np.ones((2, 3))}),
        failure(pruned.run, tf.check_numerics(x, "bad"), {x: np.nan}),
        failure(pruned.run, tf.assert_positive(x), {x: -1}),
        failure(pruned.run, tf.assert_positive(x), {x: 1}),
        failure(pruned.run, in_python(lambda: 1 / 0)),
        failure(pruned.run, misplaced, {x: 1}),
        soft.run(misplaced, {x: 1}),
    ]
    unset.close()
    return results, failure(unset.run, x), s.graph is x.graph


@case
def a_failed_node_is_known():
    x = tf.placeholder(tf.int32)
    try:
        session().run(tf.gather([1.0], x, name="lookup"), {x: 4})
    except tf.errors.InvalidArgumentError as error:
        return error.op.name


@case
def timeouts():
    empty = tf.FIFOQueue(1, tf.float32, []).dequeue() + 1
    x = tf.placeholder(tf.float32, [])
    endless = tf.while_loop(lambda i: i >= 0, lambda i: i * 1, [x])
    limited, options = session(operation_timeout_in_ms=300), tf.RunOptions(timeout_in_ms=50)
    return failure(limited.run, empty), failure(session().run, endless, {x: 1}, options)


@case
def seeds():
    by_op = tf.random_normal([3], seed=5)
    tf.set_random_seed(9)
    by_graph, shuffled = tf.random_uniform([2]), tf.random_shuffle(tf.range(6))
    dropped = tf.nn.dropout(tf.ones([8]), rate=0.5)
    runs = by_op, [by_op, by_graph], by_graph + 1, shuffled, [dropped, shuffled], by_op, dropped
    return [[s.run(fetches) for fetches in runs] for s in (session(), session())]


@case
def a_local_server_keeps_its_variables():
    w, server = tf.Variable(1.0), tf.train.Server.create_local_server()
    with tf.Session(server.target) as s:
        s.run(w.assign(4))
    with tf.Session(server.target) as s:
        return s.run(w), failure(tf.Session().run, w)


# ---- Between the host and rankflow ----


@case
def each_op_of_a_chain_runs_once():
    calls = []

    def logged(name):
        return lambda x: (calls.append(name), x + 1)[1]

    count = tf.Variable(0.0)
    a = in_python(logged("a"), tf.random_uniform([], seed=1))
    b = in_python(logged("b"), a * 2 + count.assign_add(1))
    c = in_python(logged("c"), b * 3 + a)
    s = session()
    return [s.run([a, b, c * a, tf.group(a, c)]) for _ in range(2)], calls, s.run(count)


@case
def control_dependencies_cross_the_split():
    seen, w = [], tf.Variable(1.0)

    def note(name, *values):
        return tf.py_func(lambda *x: seen.append((name, *map(float, x))), list(values), [])

    with tf.control_dependencies([note("first", w.read_value() + 0)]):
        double = w.assign(w * 2)
    with tf.control_dependencies([double]):
        after = note("second", w)
    with tf.control_dependencies([after]):
        last = note("third")
    with tf.control_dependencies([last]):
        again = w.assign_add(10)
    s = session()
    return s.run(again), s.run(again), seen


@case
def a_write_waits_for_its_readers_beyond_the_host():
    w = tf.Variable(3.0)
    scale = in_python(lambda x: x * 2, w * 1, shape=[])
    loss = tf.square(w) * tf.stop_gradient(scale)
    train = tf.train.GradientDescentOptimizer(0.01).minimize(loss)
    s = session()
    return [s.run([loss, train])[0] for _ in range(3)], s.run(w)


@case
def a_gradient_in_python():
    @tf.custom_gradient
    def cube(x):
        y = in_python(lambda x: x**3, x, shape=x.shape)
        return y, lambda dy: in_python(lambda x, dy: 3 * x * x * dy, x, dy, shape=x.shape)

    w = tf.Variable([1.0, 2.0], use_resource=True)
    train = tf.train.GradientDescentOptimizer(0.01).minimize(tf.reduce_sum(cube(w * 2) ** 2) / 1e3)
    s = session()
    return [(s.run(train), s.run(w)) for _ in range(2)]


@case
def datasets():
    rows = tf.data.Dataset.range(7).map(lambda i: tf.cast(i, tf.float32) ** 2).batch(3)
    x, s = tf.data.make_one_shot_iterator(rows).get_next(), session()
    first = s.run(x), until_end(s, [x, tf.reduce_sum(x) * x])

    size = tf.placeholder(tf.int64, [])
    made = tf.data.Dataset.from_generator(lambda: iter(range(9)), tf.int64).batch(size * 2)
    iterator = tf.data.make_initializable_iterator(made.shuffle(3, seed=1).prefetch(1))
    handle = tf.placeholder(tf.string, [])
    y = tf.data.Iterator.from_string_handle(handle, tf.int64).get_next() + 1
    s.run(iterator.initializer, {size: 2})
    chosen = {handle: s.run(iterator.string_handle())}
    return first, [s.run(y, chosen) for _ in range(3)], failure(s.run, y, chosen)


@case
def queue_runners():
    with open("rows.csv", "w") as file:
        file.write("".join(f"{i},{i % 2}\n" for i in range(5)))
    names = tf.train.string_input_producer(["rows.csv"], num_epochs=2, seed=1)
    x, label = tf.decode_csv(tf.TextLineReader().read(names)[1], [[0.0], [0]])
    batch = tf.train.batch([tf.sqrt(x), label], 4, allow_smaller_final_batch=True)
    s, coordinator = session(), tf.train.Coordinator()
    threads = tf.train.start_queue_runners(s, coordinator)
    results = until_end(s, [batch[0] * 2, batch[1]])
    coordinator.request_stop()
    coordinator.join(threads)
    return results


@case
def strings_and_tables():
    text = tf.placeholder(tf.string, [None])
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 2]), 0)
    vectors = tf.gather(tf.Variable([0.5, 1.5, 2.5]), table.lookup(tf.strings.lower(text)))
    name = tf.Variable("x")
    s = session()
    s.run(tf.tables_initializer())
    s.run(name.assign(tf.as_string(tf.reduce_sum(vectors))), {text: ["A", "b", "?"]})
    return s.run(name), s.run(tf.report_uninitialized_variables([tf.Variable(1, name="unset")]))


@case
def summaries():
    w = tf.Variable([1.0, 5.0])
    tf.summary.scalar("sum", tf.reduce_sum(w))
    tf.summary.histogram("w", w)
    tf.summary.image("picture", tf.reshape(w, [1, 1, 2, 1]))
    s = session()
    with tf.summary.FileWriter("logs", s.graph) as writer:
        writer.add_summary(s.run(tf.summary.merge_all()), 3)
    events = tf.train.summary_iterator(*glob.glob("logs/*"))
    return [(event.step, str(event.summary), bool(event.graph_def)) for event in events]


@case
def saver():
    with tf.variable_scope("model", partitioner=tf.fixed_size_partitioner(3)):
        w = tf.get_variable("w", [7, 2], initializer=tf.random_normal_initializer(seed=1))
    step = tf.train.get_or_create_global_step()
    saver, s = tf.train.Saver(max_to_keep=2, sharded=True), session()
    os.mkdir("saved")
    for _ in range(3):
        s.run([step.assign_add(1), *(part.assign(part * 2) for part in w)])
        saver.save(s, "saved/model", step)
    latest = tf.train.latest_checkpoint("saved")
    with tf.Graph().as_default(), tf.Session() as again:
        tf.train.import_meta_graph(latest + ".meta").restore(again, latest)
        restored = again.run(tf.global_variables())
    lacking = tf.train.Saver({"other": step})
    stored = tf.train.load_variable(latest, "model/w")
    return sorted(os.listdir("saved")), restored, stored, failure(lacking.restore, s, latest)


@case
def monitored_session():
    x = tf.data.make_one_shot_iterator(tf.data.Dataset.range(6)).get_next()
    w, step = tf.Variable(0.0), tf.train.get_or_create_global_step()
    loss = tf.square(w - tf.cast(x, tf.float32))
    tf.summary.scalar("loss", loss)
    train, losses = tf.train.AdamOptimizer(0.1).minimize(loss, step), []
    final = tf.train.FinalOpsHook([w, step])
    hooks = [final, tf.train.LoggingTensorHook([loss], 2), tf.train.NanTensorHook(loss)]
    with tf.train.MonitoredTrainingSession(checkpoint_dir="run", hooks=hooks) as s:
        while not s.should_stop():
            losses.append(s.run([loss, train])[0])
    return losses, final.final_ops_values, tf.train.latest_checkpoint("run")


@case
def supervisor():
    x = tf.train.range_input_producer(4, num_epochs=1, seed=1).dequeue()
    add, totals = tf.Variable(0).assign_add(x) + 0, []
    supervisor = tf.train.Supervisor(logdir="run")
    with supervisor.managed_session() as s:
        while not supervisor.should_stop():
            totals.append(s.run(add))
    return totals


@case
def functions():
    w = tf.Variable([1.0, 2.0], use_resource=True)
    double = tf.function(lambda x: w.assign(w * x), autograph=False)
    loss = tf.function(lambda x: tf.reduce_sum(tf.sin(w * x)), autograph=False)(3.0)
    gradient, doubled, s = tf.gradients(loss, w), double(tf.constant(2.0)), session()
    return s.run(doubled), s.run([loss, gradient])


@case
def metrics_and_moving_averages():
    x, w = tf.placeholder(tf.float32, [None]), tf.Variable(1.0)
    mean, add = tf.metrics.mean(x)
    accuracy, count = tf.metrics.accuracy(x > 1, x > 2)
    averages = tf.train.ExponentialMovingAverage(0.5)
    with tf.control_dependencies([w.assign_add(1)]):
        average = averages.apply([w])
    s = session()
    for values in [1, 2, 3], [5]:
        s.run([add, count, average], {x: values})
    return s.run([mean, accuracy, averages.average(w)])


# ---- Loops and conditionals ----


def loop_loss(w, x):
    y = tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.tanh(h * w + x)), (0, x))[1]
    return tf.reduce_sum(y * y) + tf.nn.l2_loss(w)


@case
def gradients_of_a_loop():
    w, unused = tf.Variable([0.5, -1.0]), tf.Variable(1.0)
    table, ids = tf.Variable([[1.0, 2.0], [3.0, 0.5]]), tf.placeholder(tf.int32, [3])
    x = tf.reduce_mean(tf.gather(table, ids), 0)
    loss = loop_loss(w, x) + tf.reduce_sum(table[0])
    dw, dtable, dx, none = tf.gradients([loss, x], [w, table, x, unused], [2.0, x])
    train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)
    s, feeds = session(), {ids: [1, 1, 0]}
    gradients = s.run([dw, tf.convert_to_tensor(dtable), dx], feeds)
    losses = [(s.run(train, feeds), s.run(loss, feeds)) for _ in range(3)]
    tf.set_random_seed(1)  # the op's seed then follows from the number of ops before it
    return gradients, none, losses, s.run(tf.random_uniform([]))


@case
def a_gradient_sees_variables_as_the_loop_did():
    """A recurrent network keeps its state in a variable, and its output waits for that write."""
    results = []
    for is_conditional in False, True:
        # With a ref variable, TensorFlow's own gradient sees the new state.
        w, state = tf.Variable([0.5, -1.3]), tf.Variable([1.0, 1.0], False, use_resource=True)
        h = tf.while_loop(
            lambda i, h: i < 3,
            lambda i, h, w=w, state=state: (i + 1, tf.tanh(h * w + state)),
            (0, state * w),
        )[1]

        def keep(h=h, state=state):
            with tf.control_dependencies([state.assign(h)]):
                return tf.identity(h)

        is_kept = tf.placeholder_with_default(True, [])
        y = tf.cond(is_kept, keep, lambda h=h: h) if is_conditional else keep()
        train, s = tf.train.GradientDescentOptimizer(0.1).minimize(y * y), session()
        results += [(s.run([y, train]), s.run([w, state])) for _ in range(2)]
    return results


@case
def loops_without_back_prop():
    w = tf.Variable([0.5, -1.0])
    x = w * loop_loss(w, tf.ones(2))
    ys = [
        tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, h * w), (0, x), back_prop=False)[1],
        tf.map_fn(lambda item: item * w[0], x, back_prop=False),
    ]
    gradients = [tf.gradients(y * y * w + x, w) for y in ys]
    return session().run([ys, gradients])


@case
def gradients_of_a_conditional():
    w, is_training = tf.Variable([1.0, 2.0]), tf.placeholder(tf.bool, [])
    loss = tf.reduce_sum(tf.cond(is_training, lambda: w * w, lambda: tf.sin(w)))
    train, s = tf.train.GradientDescentOptimizer(0.1).minimize(loss), session()
    return [(s.run(train, {is_training: mode}), s.run(w)) for mode in (True, False, True)]


@case
def a_loop_between_host_ops():
    x = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors([1.0, 2.0]).repeat()).get_next()
    w = tf.Variable([0.5, -1.0])
    loss = loop_loss(w, in_python(lambda x: x, x * 2, shape=[2]))
    train, s = tf.train.GradientDescentOptimizer(0.1).minimize(loss), session()
    return [(s.run(train), s.run(tf.as_string(loss, 3))) for _ in range(2)]


@case
def scans_and_maps():
    w, rows = tf.Variable([0.5, -0.3]), tf.placeholder(tf.float32, [None, 2])
    states = tf.scan(lambda h, x: tf.tanh(h * w + x), rows, tf.zeros(2))
    loss = tf.reduce_sum(tf.map_fn(lambda h: tf.reduce_max(h * w), states))
    gradients, s = tf.gradients(loss, [w, rows]), session()
    return [s.run([loss, gradients], {rows: np.arange(2.0 * n).reshape(n, 2) / 9}) for n in (2, 5)]


@case
def a_conditional_update():
    step, total = tf.Variable(0), tf.Variable(0.0)
    is_due = tf.placeholder(tf.bool, [])
    add = tf.cond(is_due, lambda: total.assign_add(tf.cast(step, tf.float32)) + 0, lambda: -1.0)
    rate, s = tf.train.piecewise_constant(step, [1, 2], [1.0, 0.5, 0.1]), session()
    advance = step.assign_add(1).op
    return [(s.run([add, rate], {is_due: i % 2 == 1}), s.run(advance)) for i in range(4)]


# ---- What rankflow refuses ----


@refused("UnimplementedError", "Zeta", "lacking")
def a_missing_op():
    count, x = tf.Variable(0), tf.constant(2.0)
    lacking = tf.math.zeta(x, x, name="lacking")
    s = session()
    assert s.run(x + 1) == 3
    try:
        with tf.control_dependencies([in_python(np.float32, count.assign_add(1))]):
            s.run(lacking + 1)
    except tf.errors.UnimplementedError:
        assert s.run(count) == 0
        raise


@refused("UnimplementedError", "PyFunc")
def a_host_op_in_a_loop():
    session().run(tf.while_loop(lambda x: x < 3, lambda x: in_python(np.exp, x, shape=[]), [0.0]))


@refused("UnimplementedError", "PyFunc")
def a_host_op_in_a_branch():
    p = tf.placeholder(tf.bool, [])
    y = tf.cond(p, lambda: in_python(lambda: np.float32(1), shape=[]), lambda: tf.constant(0.0))
    session().run(y, {p: False})


@refused("UnimplementedError", "PyFunc")
def a_host_op_between_a_loop_and_its_gradient():
    w = tf.Variable([0.5, -1.0])
    loss = loop_loss(w, tf.ones(2))
    gradient = tf.gradients(loss * tf.stop_gradient(in_python(np.exp, loss, shape=[])), w)
    session().run(gradient)


@refused("UnimplementedError", "is fed")
def a_feed_within_a_loops_gradient():
    w = tf.Variable([0.5, -1.0])
    x = w * 2
    gradient = tf.gradients(loop_loss(w, x), w)
    session().run(gradient, {x: [1, 1]})


@refused("UnimplementedError", "custom gradient")
def a_custom_gradient_beside_a_loop():
    w, reverse = tf.Variable([0.5, -1.0]), tf.custom_gradient(lambda x: (x + 0, tf.negative))
    gradient = tf.gradients(reverse(loop_loss(w, tf.ones(2))), w)
    session().run(gradient)


@refused("UnimplementedError", "MapDataset", "VarHandleOp")
def a_variable_within_a_dataset():
    w = tf.Variable(2, dtype=tf.int64, use_resource=True)
    iterator = tf.data.make_initializable_iterator(tf.data.Dataset.range(3).map(lambda x: x * w))
    session().run(iterator.initializer)


def main(output, *names):
    tf.disable_eager_execution()
    results, home = {}, os.getcwd()
    for form in FORMS:
        (tf.disable_resource_variables if form == "ref" else tf.enable_resource_variables)()
        (tf.disable_control_flow_v2 if form == "ref" else tf.enable_control_flow_v2)()
        for name in names or CASES:
            os.makedirs(f"{home}/{form}/{name}")
            os.chdir(f"{home}/{form}/{name}")
            try:
                with tf.Graph().as_default():
                    results[name, form] = "returned", CASES[name]()
            except Exception:
                results[name, form] = "raised", traceback.format_exc()
    with open(os.path.join(home, output), "wb") as file:
        pickle.dump(results, file)


if __name__ == "__main__":
    main(*sys.argv[1:])

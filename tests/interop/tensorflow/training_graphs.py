"""Whole training graphs, as TensorFlow 1 programs build them, placed at random on a cluster."""

import itertools

import numpy as np
import tensorflow_cases as cases
from draw import DTYPES, Draw, tf
from op_packs import evaluate, local_copy, plain_session

BATCH = 6
CLASSES = 4

# The epsilons are large so that a gradient near zero does not magnify its rounding.
OPTIMIZERS = {
    "sgd": tf.train.GradientDescentOptimizer,
    "momentum": lambda rate: tf.train.MomentumOptimizer(rate, 0.9),
    "nesterov": lambda rate: tf.train.MomentumOptimizer(rate, 0.8, use_nesterov=True),
    "adagrad": tf.train.AdagradOptimizer,
    "rmsprop": lambda rate: tf.train.RMSPropOptimizer(rate, momentum=0.5, epsilon=1e-3),
    "centered": lambda rate: tf.train.RMSPropOptimizer(rate, epsilon=1e-3, centered=True),
    "adam": lambda rate: tf.train.AdamOptimizer(rate, epsilon=1e-2),
    "ftrl": lambda rate: tf.train.FtrlOptimizer(rate, l1_regularization_strength=1e-3),
}

ACTIVATIONS = [tf.nn.relu, tf.tanh, tf.sigmoid, tf.nn.relu6, tf.nn.leaky_relu, tf.nn.elu]
ACTIVATIONS += [tf.nn.selu, tf.nn.softplus, tf.nn.softsign, lambda x: x * (1 + tf.erf(x)) / 2]


class Model(Draw):
    def __init__(self, rng, dtype, resource):
        super().__init__(rng, "", dtype)
        self.resource = resource
        self.batch = self.choice(BATCH, None)
        self.updates = []
        self.most_workers = 3

    def feed(self, array):
        tensor = tf.placeholder(array.dtype, [self.batch, *array.shape[1:]])
        self.feeds[tensor.op.name] = array
        return tensor

    def variable(self, shape, value=None, trainable=True):
        scale = 1 / np.sqrt(np.prod(shape[:-1]))
        if value is not None:
            start = tf.fill(shape, self.dtype.type(value))
        elif self.chance(0.3):
            start = tf.random_uniform(shape, -scale, scale, self.dtype)
        else:
            start = self.choice(tf.random_normal, tf.truncated_normal)(shape, 0, scale, self.dtype)
        return tf.Variable(start, trainable, use_resource=self.resource)

    def dense(self, x, units):
        product = tf.matmul(x, self.variable([int(x.shape[-1]), units]))
        return self.choice(tf.add, tf.nn.bias_add)(product, self.variable([units], 0.1))

    def activate(self, x):
        return self.choice(*ACTIVATIONS)(x)

    def batch_norm(self, x):
        shape = [int(x.shape[-1])]
        scale, offset = self.variable(shape, 1), self.variable(shape, 0)
        if x.shape.rank == 4 and self.dtype == np.float32:
            y, *statistics = tf.nn.fused_batch_norm(x, scale, offset)
        else:
            statistics = tf.nn.moments(x, list(range(x.shape.rank - 1)))
            y = tf.nn.batch_normalization(x, *statistics, offset, scale, 1e-2)
        for statistic in statistics:
            moving = self.variable(shape, 0.5, trainable=False)
            self.updates.append(tf.assign_sub(moving, 0.1 * (moving - statistic)))
        return y


def mlp(m):
    x = m.feed(m.array([BATCH, 5]))
    for _ in range(m.integer(1, 3)):
        x = m.activate(m.dense(x, m.integer(3, 9)))
        if m.chance(0.3):
            x = m.batch_norm(x)
        if m.chance(0.6):
            x = tf.nn.dropout(x, rate=0.25)
    return x


def cnn(m):
    x = m.feed(m.array([BATCH, 12, 11, 2], 0, 255, dtype=np.uint8))
    x = tf.cast(x, m.dtype) / 128 - 1
    x = tf.nn.conv2d(x, m.variable([3, 3, 2, 8]), m.integer(1, 2), m.choice("SAME", "VALID"))
    x = m.activate(m.batch_norm(x))
    x += m.choice(
        lambda: tf.nn.depthwise_conv2d(x, m.variable([3, 3, 8, 1]), [1] * 4, "SAME"),
        lambda: tf.nn.atrous_conv2d(x, m.variable([3, 3, 8, 8]), 2, "SAME"),
        lambda: tf.nn.conv2d(
            tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), m.variable([2, 2, 8, 8]), 1, "VALID"
        ),
    )()
    x = m.choice(tf.nn.max_pool2d, tf.nn.avg_pool2d)(x, m.integer(2, 3), 2, "SAME")
    if m.chance():
        return tf.reduce_mean(x, [1, 2])
    return tf.reshape(x, [-1, x.shape[1:].num_elements()])


def embedding(m):
    ids = m.feed(m.array([BATCH, 3], 0, 11, dtype=m.choice(np.int32, np.int64)))
    form = m.choice("plain", "shared", "partitioned", "distinct")
    tables = (
        [m.variable([4, 5]) for _ in range(3)] if form == "partitioned" else m.variable([12, 5])
    )
    if form == "distinct":
        distinct, places = tf.unique(tf.reshape(ids, [-1]))
        rows = tf.reshape(tf.gather(tf.nn.embedding_lookup(tables, distinct), places), [-1, 3, 5])
    else:
        rows = tf.nn.embedding_lookup(tables, ids)
    pooled = m.choice(tf.reduce_mean, tf.reduce_sum, tf.reduce_prod)(rows, 1)
    if form == "shared":
        return tf.concat([pooled, tf.nn.embedding_lookup(tables, ids[:, 0])], 1)
    return pooled


def sequence(m):
    """A gated cell, unrolled, with attention over its states."""
    x = m.feed(m.array([BATCH, 3, 4]))
    kernel = m.variable([4 + 5, 10])
    states = [tf.tile(m.variable([1, 5]), [tf.shape(x)[0], 1])]
    for step in tf.unstack(x[:, ::-1], axis=1):
        gate, news = tf.split(tf.matmul(tf.concat([step, states[-1]], 1), kernel), 2, 1)
        states.append(tf.sigmoid(gate) * states[-1] + tf.tanh(news))
    keys = tf.nn.l2_normalize(tf.stack(states, 1), -1)
    weights = tf.nn.softmax(tf.matmul(keys[:, -1:], tf.transpose(keys, [0, 2, 1])))
    return tf.reshape(tf.squeeze(tf.matmul(weights, keys), 1), [-1, 5])


def loss_of(m, logits):
    labels = m.feed(m.array([BATCH], 0, CLASSES - 1, dtype=m.choice(np.int32, np.int64)))
    one_hot = tf.one_hot(labels, CLASSES, dtype=m.dtype)
    losses = m.choice(
        lambda: tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits),
        lambda: tf.nn.softmax_cross_entropy_with_logits_v2(one_hot, logits),
        lambda: tf.nn.sigmoid_cross_entropy_with_logits(labels=one_hot, logits=logits),
        lambda: -tf.reduce_sum(one_hot * tf.log(tf.clip_by_value(tf.nn.softmax(logits), 1e-6, 1))),
        lambda: tf.cast(tf.losses.huber_loss(one_hot, logits), m.dtype),
        lambda: tf.squared_difference(logits, one_hot),
    )()
    loss = tf.reduce_mean(losses)
    if m.chance(0.3):
        loss += 0.01 * tf.add_n([tf.nn.l2_loss(v) for v in tf.trainable_variables()[-2:]])
    return loss


def add_training(m, body, optimizer):
    """Returns what to fetch."""
    logits = m.dense(body(m), CLASSES)
    loss = loss_of(m, logits)
    step = tf.Variable(0, False, dtype=tf.int64, use_resource=m.resource)
    rate, counts_steps = 0.02, m.chance()
    if counts_steps:
        rate = tf.train.exponential_decay(rate, step, 2, 0.7, staircase=m.chance())
    optimizer = OPTIMIZERS[optimizer](rate)
    gradients, variables = zip(*optimizer.compute_gradients(loss), strict=True)
    if m.chance(0.3):
        gradients, _ = tf.clip_by_global_norm(gradients, 0.5)
    with tf.control_dependencies(m.updates):
        update = optimizer.apply_gradients(zip(gradients, variables, strict=True), step)
    tf.group(update, name="train")
    ready = tf.is_variable_initialized(step)
    return [loss, logits, ready, *tf.global_variables()]


def add_crossings(m):
    """Each dtype goes from a feed to a variable and back, through nodes placed at random."""
    results, updates = [], []
    for dtype in DTYPES:
        x = m.feed(m.array([BATCH, *m.shape(0, 2)], dtype=dtype))
        start = m.array(m.feeds[x.op.name].shape, dtype=dtype)
        variable = tf.Variable(start, False, use_resource=m.resource)
        mixed = tf.not_equal(variable, x) if dtype == "bool" else variable + x
        updates.append(tf.assign(variable, tf.concat([mixed[1:], mixed[:1]], 0)))
        results += [tf.identity(variable), tf.identity(x)]
    tf.group(updates, name="train")
    return results


def place_at_random(m, ps, workers):
    """Variables go to the servers. The other nodes move on every so often, to any task."""
    servers = [f"/job:ps/task:{i}" for i in range(ps)]
    tasks = [f"/job:worker/task:{i}" for i in range(workers)] + servers
    restlessness, current = m.choice(0.02, 0.2, 1), tasks[0]

    def place(op):
        nonlocal current
        if op.device:
            return op.device
        if op.type in ("VariableV2", "VarHandleOp"):
            return m.choice(*(servers or tasks))
        current = m.choice(*tasks) if m.chance(restlessness) else current
        return current

    return tf.device(place)


def write_case(folder, m, build, *arguments):
    ps, workers, steps = m.integer(0, 3), m.integer(1, m.most_workers), m.integer(3, 6)
    with tf.Graph().as_default() as graph, place_at_random(m, ps, workers):
        tf.set_random_seed(m.integer(1, 1000))
        results = build(m, *arguments)
        fetches = [tf.identity(result, name="result").op.name for result in results]
        tf.variables_initializer(tf.global_variables(), name="init")
    with local_copy(graph).as_default(), plain_session() as session:
        feeds = {f"{name}:0": value for name, value in m.feeds.items()}
        for target in ["init"] + ["train"] * steps:
            session.run(target, feeds)
        expected = evaluate(session, m.feeds, fetches)
    assert all(np.all(np.isfinite(value)) for value in expected.values()), folder
    cases.write(folder, graph.as_graph_def(), m.feeds, expected, ps, workers, steps)


# Between them, these have each update op that is required.
FEW = [
    (mlp, "adam", True),
    (mlp, "rmsprop", False),
    (cnn, "momentum", False),
    (sequence, "nesterov", True),
    (embedding, "adagrad", False),
    (embedding, "adagrad", True),
    (embedding, "sgd", False),
]


def write(folder, rng, small):
    every = itertools.product((mlp, cnn, embedding, sequence), OPTIMIZERS, (False, True))
    for body, optimizer, resource in FEW if small else every:
        m = Model(rng, "float64" if rng.random() < 0.25 else "float32", resource)
        name = f"{body.__name__}-{optimizer}-{'resource' if resource else 'ref'}"
        write_case(folder / name, m, add_training, body, optimizer)
    for index in range(1 if small else 4):
        write_case(
            folder / f"crossings-{index}", Model(rng, "float32", index % 2 == 1), add_crossings
        )

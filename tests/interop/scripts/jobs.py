"""Distributed TensorFlow 1 programs that read TF_CONFIG: `jobs.py NAME [ARGUMENT...]`."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
config = json.loads(os.environ["TF_CONFIG"])
cluster, job, index = tf.train.ClusterSpec(config["cluster"]), *config["task"].values()
server = tf.train.Server(cluster, job, index)
if job == "ps":
    server.join()
rank = index + (job == "worker" and "chief" in cluster.jobs)
workers = sum(cluster.num_tasks(name) for name in cluster.jobs if name != "ps")
Path(f"pid.{rank}").write_text(str(os.getpid()))


def on_servers():
    own = f"/job:{job}/task:{index}"
    return tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=own))


def monitored(*hooks, **options):
    options["config"] = tf.ConfigProto(device_filters=["/job:ps", f"/job:{job}/task:{index}"])
    options["stop_grace_period_secs"] = 1  # which TensorFlow's chief always uses up
    session = tf.train.MonitoredTrainingSession(server.target, rank == 0, hooks=hooks, **options)
    print("is ready", file=sys.stderr, flush=True)
    return session


def synchronous(optimizer, loss, **options):
    optimizer = tf.train.SyncReplicasOptimizer(optimizer, workers, **options)
    train = optimizer.minimize(loss, tf.train.get_or_create_global_step())
    return train, optimizer.make_session_run_hook(rank == 0, num_tokens=0)


def tables(form, optimizer):
    """A partitioned table, a dense layer and moving averages. The chief also fetches summaries that
    read the variables late, which must not change the order in which the workers meet."""
    (tf.disable_resource_variables if form == "ref" else tf.enable_resource_variables)()
    tf.set_random_seed(1)
    with on_servers():
        table = tf.get_variable("table", [10, 3], partitioner=tf.fixed_size_partitioner(2))
        first, second = tf.get_variable("first", [3, 3]), tf.get_variable("second", [3, 1])
        ids = tf.placeholder(tf.int32, [None])
        y = tf.matmul(tf.tanh(tf.matmul(tf.nn.embedding_lookup(table, ids), first)), second)
        loss = tf.reduce_mean(tf.square(y - tf.cast(ids[:, None], tf.float32) / 10))
        train, hook = synchronous(getattr(tf.train, optimizer)(0.1), loss)
        for variable, gradient in zip(
            (first, second), tf.gradients(loss, [first, second]), strict=True
        ):
            tf.summary.scalar("ratio", tf.norm(gradient * variable) / tf.norm(second))
    random = np.random.default_rng(rank)
    with monitored(hook, checkpoint_dir="run", save_summaries_steps=1) as session:
        for _ in range(4):  # TensorFlow's accumulators need ids that are sorted and distinct
            session.run(train, {ids: np.sort(random.choice(10, 6, replace=False))})
    if rank == 0:
        reader = tf.train.load_checkpoint("run")
        names = reader.get_variable_to_shape_map()
        print(json.dumps({name: reader.get_tensor(name).tolist() for name in names}))


def chief_stops(mode):
    """Only the chief has a hook that stops it. Each worker pulls `w` towards its own rank."""
    with on_servers():
        w, step = tf.Variable(4.0), tf.train.get_or_create_global_step()
        loss, optimizer = tf.square(w - rank) / 2, tf.train.GradientDescentOptimizer(0.5)
        averages = tf.train.ExponentialMovingAverage(0.5)
        if mode == "sync":
            options = {"variable_averages": averages, "variables_to_average": [w]}
            train, *hooks = synchronous(optimizer, loss, **options)
        else:
            train, hooks = optimizer.minimize(loss, step), []
    with tf.device("/job:ps/task:0"):
        done = tf.FIFOQueue(workers, tf.int32, shared_name="done").enqueue(1)
    final = tf.train.FinalOpsHook([step, w, averages.average(w) if mode == "sync" else w, done])
    stop = [tf.train.StopAtStepHook(last_step=3)] if rank == 0 else []
    with monitored(*hooks, *stop, final) as session:
        for _ in range(20):
            if not session.should_stop():
                session.run(train)
                # The servers must still be up when the chief has ended.
                while mode == "async" and rank and not Path("result.0").exists():
                    time.sleep(0.05)
    Path(f"result.{rank}").write_text(" ".join(map(str, final.final_ops_values[:3])))


def worker_fails(how):
    with on_servers():
        train, hook = synchronous(tf.train.GradientDescentOptimizer(0.1), tf.Variable(1.0) ** 2)
    with monitored(hook) as session:
        while True:
            if session.run(train) == 3 and rank == 1:
                if how == "raises":
                    raise ValueError("no more luck")
                sys.exit(7) if how == "exits" else os.kill(os.getpid(), signal.SIGKILL)


def one_client():
    """The other worker only serves. No process of the job may listen on a port."""
    if rank:
        server.join()
    with tf.device("/job:ps"):
        w = tf.Variable(tf.reshape(tf.range(4096.0), [1024, 4]))
    with tf.device("/job:worker/task:1"):
        y = tf.reduce_sum(w * 2, name="total")
    with tf.Session(server.target, config=tf.ConfigProto(log_device_placement=True)) as session:
        session.run(w.initializer)
        print(float(session.run(y)))
        with tf.device("/job:ps/task:0"):
            shared = tf.FIFOQueue(1, tf.int32, shared_name="work")
        optimizer = tf.train.SyncReplicasOptimizer(tf.train.AdamOptimizer(), 1, workers)
        for attempt in (
            lambda: session.run(shared.dequeue()),
            lambda: optimizer.minimize(y, tf.train.get_or_create_global_step()),
            lambda: tf.Session("grpc://elsewhere.invalid:1"),
            lambda: tf.train.Server(cluster, "worker", 1),
            lambda: tf.train.Server(cluster, "ps", 0).join(),
            lambda: tf.train.Server({"worker": ["a:1", "b:1", "c:1"]}, "worker", 0),
        ):
            try:
                attempt()
            except (tf.errors.OpError, ValueError) as error:
                print(type(error).__name__, " ".join(str(error).split()))
    sockets = {os.readlink(link) for link in Path("/proc/self/fd").iterdir() if link.exists()}
    rows = [
        row.split()
        for table in ("tcp", "tcp6")
        for row in Path("/proc/net", table).read_text().splitlines()
    ]
    print(
        "listening:", [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    )


globals()[sys.argv[1]](*sys.argv[2:])

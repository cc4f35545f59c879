"""Trains a 784-512-512-10 network on Fashion-MNIST, with a replica on each worker.

Start it once for each task of TF_CONFIG, or give each its place with --job_name and the rest."""

import gzip
import json
import os
import sys
import time
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

tf.flags.DEFINE_string("job_name", None, "ps or worker")
tf.flags.DEFINE_integer("task_index", 0, "within that job")
tf.flags.DEFINE_list("ps_hosts", [], "HOST:PORT of each server")
tf.flags.DEFINE_list("worker_hosts", [], "HOST:PORT of each worker")
tf.flags.DEFINE_boolean("sync", True, "apply the mean of all workers' gradients")
tf.flags.DEFINE_integer("steps", 1000, "updates, of all workers together")
tf.flags.DEFINE_integer("threads", 0, "of a worker; by default, all cores")
tf.flags.DEFINE_boolean("resource_variables", False, "in place of ref variables")
tf.flags.DEFINE_enum("dtype", "float32", ["float32", "float64"], "of the network")
tf.flags.DEFINE_string("data", "/usr/share/datasets/fashion-mnist", "the folder of IDX files")
tf.flags.DEFINE_string("folder", None, "for checkpoints and summaries")
FLAGS = tf.flags.FLAGS

BATCH = 128  # of each worker


def read(split: str, rows: slice) -> tuple[Any, Any]:
    def array(name: str, header: int) -> Any:
        with gzip.open(os.path.join(FLAGS.data, f"{split}-{name}-ubyte.gz")) as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    images = array("images-idx3", 16).reshape(-1, 784)[rows]
    return np.divide(images, 255, dtype=FLAGS.dtype), array("labels-idx1", 8)[rows].astype(np.int64)


def network(x: Any) -> Any:
    for layer, units in enumerate([512, 512, 10]):
        kernel = tf.get_variable(f"dense{layer}/kernel", [x.shape[1], units], x.dtype)
        bias = tf.get_variable(f"dense{layer}/bias", [units], x.dtype, tf.zeros_initializer())
        x = tf.nn.xw_plus_b(tf.nn.relu(x) if layer else x, kernel, bias)
    return x


def train(cluster: Any, server: Any, task: int, config: Any) -> None:
    workers, is_chief = cluster.num_tasks("worker"), task == 0
    images, classes = read("train", slice(task, None, workers))
    device = f"/job:worker/task:{task}"
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=device)):
        x = tf.placeholder(FLAGS.dtype, [None, 784])
        labels = tf.placeholder(tf.int64, [None])
        logits = network(x)
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        loss = tf.reduce_mean(losses)
        tf.summary.scalar("loss", loss)
        global_step = tf.train.get_or_create_global_step()
        optimizer = tf.train.AdamOptimizer(0.001)
        hooks = [tf.train.StopAtStepHook(last_step=FLAGS.steps), tf.train.NanTensorHook(loss)]
        if FLAGS.sync:
            optimizer = tf.train.SyncReplicasOptimizer(optimizer, workers)
            # With spare tokens a worker runs ahead, and its gradients are dropped.
            hooks.append(optimizer.make_session_run_hook(is_chief, num_tokens=0))
        update = optimizer.minimize(loss, global_step)

    # TensorFlow's chief has a thread that waits for more gradients, and would get two minutes.
    with tf.train.MonitoredTrainingSession(
        server.target, is_chief, FLAGS.folder, hooks=hooks, config=config, stop_grace_period_secs=1
    ) as session:
        print(f"worker {task} is ready", file=sys.stderr, flush=True)
        marks: list[tuple[float, int]] = []
        while not session.should_stop():
            start = len(marks) * BATCH % (len(images) - BATCH)
            feeds = {x: images[start : start + BATCH], labels: classes[start : start + BATCH]}
            batch_loss, step, _ = session.run([loss, global_step, update], feeds)
            if len(marks) % max(FLAGS.steps // 10, 1) == 0:
                print(f"batch {len(marks)}: loss {batch_loss:.4f}")
            marks.append((time.monotonic(), step))

    if len(marks) > 1:  # the first quarter warms up
        (began, first), (ended, last) = marks[len(marks) // 4], marks[-1]
        examples = (last - first) * BATCH * (workers if FLAGS.sync else 1)
        print(f"{examples / (ended - began):.0f} examples/s", file=sys.stderr, flush=True)


def main(_: list[str]) -> None:
    tf.disable_eager_execution()
    if not FLAGS.resource_variables:
        tf.disable_resource_variables()
    tf.set_random_seed(7)
    if FLAGS.job_name:
        cluster = tf.train.ClusterSpec({"ps": FLAGS.ps_hosts, "worker": FLAGS.worker_hosts})
        job, task = FLAGS.job_name, FLAGS.task_index
    else:
        given = json.loads(os.environ["TF_CONFIG"])
        cluster = tf.train.ClusterSpec(given["cluster"])
        job, task = given["task"]["type"], given["task"]["index"]

    threads = FLAGS.threads if job == "worker" else 0
    config = tf.ConfigProto(
        intra_op_parallelism_threads=threads,
        device_filters=["/job:ps", f"/job:{job}/task:{task}"],
    )
    server = tf.train.Server(cluster, job, task, config=config)
    if job == "ps":
        server.join()
    train(cluster, server, task, config)


if __name__ == "__main__":
    tf.app.run(main)

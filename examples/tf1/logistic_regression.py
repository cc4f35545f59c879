"""Classifies points from a tf.data pipeline, with summaries and checkpoints in a folder.

Run it again on the same folder, and it goes on from the latest checkpoint."""

import argparse
import os

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
tf.set_random_seed(1)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--folder", default="runs/logistic")
folder = parser.parse_args().folder

random = np.random.default_rng(0)
classes = random.integers(0, 4, 1000)
points = (random.normal(size=(4, 12))[classes] + random.normal(0, 1.5, (1000, 12))).astype("f")

examples = tf.data.Dataset.from_tensor_slices((points[:800], classes[:800]))
iterator = tf.data.make_initializable_iterator(examples.shuffle(800, seed=2).batch(48))
x, labels = iterator.get_next()

weights = tf.get_variable("weights", [12, 4], partitioner=tf.fixed_size_partitioner(2))
bias = tf.get_variable("bias", [4], initializer=tf.zeros_initializer())
logits = tf.matmul(x, weights) + bias
loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))
step = tf.train.get_or_create_global_step()
train = tf.train.MomentumOptimizer(0.02, 0.9).minimize(loss, step)

tf.summary.scalar("loss", loss)
tf.summary.histogram("bias", bias)
summaries = tf.summary.merge_all()
saver = tf.train.Saver(max_to_keep=2)

with tf.Session() as session, tf.summary.FileWriter(folder, session.graph) as writer:
    latest = tf.train.latest_checkpoint(folder)
    if latest:
        saver.restore(session, latest)
        print("restored", os.path.basename(latest))
    else:
        session.run(tf.global_variables_initializer())
    for _ in range(4):
        session.run(iterator.initializer)
        try:
            while True:
                summary, _ = session.run([summaries, train])
                writer.add_summary(summary, step.eval())
        except tf.errors.OutOfRangeError:
            pass
        scores = session.run(
            {"loss": loss, "accuracy": accuracy}, {x: points[800:], labels: classes[800:]}
        )
        path = saver.save(session, os.path.join(folder, "model"), step)
        print(os.path.basename(path), "loss {loss:.5f}, accuracy {accuracy:.3f}".format(**scores))

"""Finds clusters with Lloyd's algorithm, from centres that are drawn among the points."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
tf.set_random_seed(3)

K = 5
random = np.random.default_rng(0)
blobs = random.uniform(-10, 10, (K, 2))
points = tf.constant(blobs[random.integers(0, K, 600)] + random.normal(size=(600, 2)), tf.float32)

centres = tf.Variable(tf.random_shuffle(points)[:K], name="centres")
distances = tf.reduce_sum(tf.square(points[:, None] - centres[None]), axis=2)
nearest = tf.argmin(distances, axis=1)
inertia = tf.reduce_mean(tf.reduce_min(distances, axis=1))
groups = tf.dynamic_partition(points, tf.cast(nearest, tf.int32), K)
means = tf.stack([tf.reduce_mean(group, axis=0) for group in groups])
shift = tf.reduce_max(tf.abs(means - centres))
with tf.control_dependencies([shift, inertia]):
    move = centres.assign(means)

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for iteration in range(50):
        spread, moved, _ = session.run([inertia, shift, move])
        print(f"iteration {iteration}: inertia {spread:.5f}")
        if moved < 1e-4:
            break
    for centre, size in zip(centres.eval(), np.bincount(nearest.eval()), strict=True):
        print(f"{size} points around ({centre[0]:.4f}, {centre[1]:.4f})")

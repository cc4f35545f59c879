"""Fits a line to noisy points, which are fed one at a time."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

random = np.random.default_rng(0)
xs = np.linspace(0, 4, 20)
ys = 0.5 * xs + 1 + random.normal(0, 0.1, xs.shape)

x = tf.placeholder(tf.float32)
y = tf.placeholder(tf.float32)
slope = tf.Variable(0.0, name="slope")
offset = tf.Variable(0.0, name="offset")
cost = tf.reduce_mean(tf.square(slope * x + offset - y))
train = tf.train.GradientDescentOptimizer(0.01).minimize(cost)

session = tf.InteractiveSession()
tf.global_variables_initializer().run()
for epoch in range(1, 101):
    for one_x, one_y in zip(xs, ys, strict=True):
        train.run({x: one_x, y: one_y})
    if epoch % 20 == 0:
        print(f"epoch {epoch}: cost {cost.eval({x: xs, y: ys}):.6f}")
print(f"y = {slope.eval():.5f} x + {offset.eval():.5f}")
print(f"at 10: {(slope * 10 + offset).eval():.5f}")

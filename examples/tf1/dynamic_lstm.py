"""Tells rising sequences of tokens from random ones, with an LSTM over their own lengths."""

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
tf.set_random_seed(5)

TOKENS, WIDTH, UNITS, BATCH = 30, 8, 16, 32
random = np.random.default_rng(0)


class LstmCell:
    """TensorFlow 1's BasicLSTMCell, which TensorFlow no longer has beside Keras 3."""

    state_size, output_size = (UNITS, UNITS), UNITS

    def __call__(self, x: Any, state: Any) -> Any:
        kernel = tf.get_variable("kernel", [WIDTH + UNITS, 4 * UNITS])
        bias = tf.get_variable("bias", [4 * UNITS], initializer=tf.zeros_initializer())
        memory, h = state
        i, g, f, o = tf.split(tf.matmul(tf.concat([x, h], 1), kernel) + bias, 4, axis=1)
        memory = memory * tf.sigmoid(f + 1) + tf.sigmoid(i) * tf.tanh(g)
        h = tf.sigmoid(o) * tf.tanh(memory)
        return h, (memory, h)

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return tuple(tf.zeros([batch_size, units], dtype) for units in self.state_size)


tokens = tf.placeholder(tf.int32, [None, None])
lengths = tf.placeholder(tf.int32, [None])
labels = tf.placeholder(tf.int64, [None])


def batch(size: int) -> dict[Any, Any]:
    sizes, rises = random.integers(3, 13, size), random.integers(0, 2, size)
    ids = random.integers(0, TOKENS, (size, sizes.max()))
    rising = (ids[:, :1] + np.arange(sizes.max())) % TOKENS
    return {tokens: np.where(rises[:, None], rising, ids), lengths: sizes, labels: rises}


vectors = tf.nn.embedding_lookup(tf.get_variable("embedding", [TOKENS, WIDTH]), tokens)
_, (_, last) = tf.nn.dynamic_rnn(LstmCell(), vectors, lengths, dtype=tf.float32)
logits = tf.matmul(last, tf.get_variable("output", [UNITS, 2]))
loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits))
accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), labels), tf.float32))

variables = tf.trainable_variables()
gradients, norm = tf.clip_by_global_norm(tf.gradients(loss, variables), 0.5)
train = tf.train.AdamOptimizer(0.02).apply_gradients(zip(gradients, variables, strict=True))

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(1, 121):
        batch_loss, batch_norm, _ = session.run([loss, norm, train], batch(BATCH))
        if step % 20 == 0:
            print(f"step {step}: loss {batch_loss:.4f}, gradient norm {batch_norm:.4f}")
    print(f"test accuracy {accuracy.eval(batch(500)):.3f}")

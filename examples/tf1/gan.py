"""A generator learns to imitate a normal distribution, against a discriminator.

Each has its own optimizer. Unlike the other scripts, this one uses resource variables."""

from typing import Any

import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
tf.set_random_seed(6)

BATCH = 128


def network(name: str, x: Any) -> Any:
    with tf.variable_scope(name, reuse=tf.AUTO_REUSE):
        for layer, units in enumerate([16, 1]):
            kernel = tf.get_variable(f"kernel{layer}", [x.shape[1], units])
            bias = tf.get_variable(f"bias{layer}", [units], initializer=tf.zeros_initializer())
            x = tf.nn.xw_plus_b(tf.tanh(x) if layer else x, kernel, bias)
    return x


def cross_entropy(logits: Any, is_real: bool) -> Any:
    labels = tf.ones_like(logits) if is_real else tf.zeros_like(logits)
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits))


def minimize(loss: Any, scope: str) -> Any:
    optimizer = tf.train.AdamOptimizer(0.003, beta1=0.5)
    return optimizer.minimize(loss, var_list=tf.trainable_variables(scope))


real = tf.random_normal([BATCH, 1], mean=2, stddev=0.5)
fake = network("generator", tf.random_uniform([BATCH, 4], -1, 1))
real_logits, fake_logits = network("discriminator", real), network("discriminator", fake)
discriminator_loss = cross_entropy(real_logits, True) + cross_entropy(fake_logits, False)
generator_loss = cross_entropy(fake_logits, True)
train_discriminator = minimize(discriminator_loss, "discriminator")
train_generator = minimize(generator_loss, "generator")

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for step in range(1, 601):
        d, _ = session.run([discriminator_loss, train_discriminator])
        g, _ = session.run([generator_loss, train_generator])
        if step % 100 == 0:
            samples = session.run(fake)
            print(
                f"step {step}: losses {d:.4f} and {g:.4f}, "
                f"samples {samples.mean():.4f} +- {samples.std():.4f}"
            )

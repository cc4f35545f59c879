"""Learns word vectors from skip-grams with noise-contrastive estimation.

The text is made up: each sentence draws its words from one topic."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
tf.set_random_seed(4)

TOPICS, WORDS, WIDTH, BATCH = 10, 200, 16, 64
random = np.random.default_rng(0)


def skip_grams() -> tuple[object, object]:
    """Words and their neighbours. Word w has the topic w % TOPICS."""
    pairs = random.integers(0, WORDS // TOPICS, (2, BATCH)) * TOPICS
    pairs += random.integers(0, TOPICS, BATCH)
    return pairs[0], pairs[1][:, None]


words = tf.placeholder(tf.int32, [BATCH])
neighbours = tf.placeholder(tf.int64, [BATCH, 1])
with tf.device("/cpu:0"):
    vectors = tf.Variable(tf.random_uniform([WORDS, WIDTH], -1, 1))
    looked_up = tf.nn.embedding_lookup(vectors, words)
    weights = tf.Variable(tf.truncated_normal([WORDS, WIDTH], stddev=WIDTH**-0.5))
    biases = tf.Variable(tf.zeros([WORDS]))
loss = tf.reduce_mean(tf.nn.nce_loss(weights, biases, neighbours, looked_up, 16, WORDS))
train = tf.train.AdagradOptimizer(0.5).minimize(loss)

unit = tf.nn.l2_normalize(vectors, axis=1)
similar = tf.nn.top_k(tf.matmul(tf.gather(unit, [0, 1, 2]), unit, transpose_b=True), 4).indices

with tf.Session() as session:
    tf.global_variables_initializer().run()
    total = 0.0
    for step in range(1, 1501):
        word, neighbour = skip_grams()
        total += session.run([loss, train], {words: word, neighbours: neighbour})[0]
        if step % 300 == 0:
            print(f"step {step}: mean loss {total / 300:.4f}")
            total = 0
    for first, *others in similar.eval():
        print(f"nearest to word {first}:", *others)

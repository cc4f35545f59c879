# word2vec: a continuous bag of words with negative sampling. First run: configs/prepare_data.py text
#
# An example is the words around a position, and six candidates for it: the word that stood there,
# and five drawn at random. Row i of words/embeddings is for line i of data/text-words.txt.
seed: 1

data:
  train: data/text.h5

model:
  - {layer: embedding, name: words, input: context, input_dim: 20000, output_dim: 64,
     combiner: mean, padding_id: -1}
  - {layer: embedding, name: targets, input: candidates, input_dim: 20000, output_dim: 64,
     embeddings_initializer: zeros}
  - {layer: dot, input: [words, targets]}

loss: {type: sigmoid_cross_entropy, target: is_word}
optimizer: {type: adam, learning_rate: 0.005}

train:
  batch_size: 1024
  epochs: 2
  log_every: 500

cluster: {workers: 2, ps: 2}

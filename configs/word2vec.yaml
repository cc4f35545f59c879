# word2vec: a continuous bag of words with a sampled softmax. First run: configs/prepare_data.py text
#
# An example is the words around a position, and the word that stood there. Ids are in falling order
# of frequency. Row i of words/embeddings is for line i of data/text-words.txt.
seed: 1

data:
  train: data/text.h5

model:
  - {layer: embedding, name: words, input: context, input_dim: 20000, output_dim: 64,
     combiner: mean, padding_id: -1}
  - {layer: output_embedding, name: targets, units: 20000, embeddings_initializer: zeros}

loss: {type: sampled_softmax, target: word, num_sampled: 256, sampler: log_uniform}
optimizer: {type: adam, learning_rate: 0.005}

train:
  batch_size: 1024
  epochs: 2
  log_every: 500

cluster: {workers: 2, ps: 2}

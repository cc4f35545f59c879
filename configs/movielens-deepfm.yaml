# DeepFM on MovieLens: will the user give 4 stars or more? First run: configs/prepare_data.py movielens
seed: 1

data:
  train: data/likes-train.csv
  validation: data/likes-validation.csv

inputs:
  ids: {columns: [user, movie, year], type: key, separate: true, fill: unknown}
  genres: {type: category, split: "|"}

model:
  - {layer: embedding, name: id_weights, input: ids, output_dim: 1, combiner: sum, embeddings_initializer: zeros}
  - {layer: embedding, name: genre_weights, input: genres, output_dim: 1, combiner: mean, embeddings_initializer: zeros}
  - {layer: embedding, name: id_fields, input: ids, output_dim: 32, embeddings_regularizer: {l2: 0.02}}
  - {layer: embedding, name: genre_field, input: genres, output_dim: 32, combiner: mean}
  - {layer: factorization_machine, name: pairs, input: [id_fields, genre_field]}
  - {layer: flatten, name: flat, input: id_fields}
  - {layer: concat, input: [flat, genre_field]}
  - {layer: dense, units: 32, activation: relu}
  - {layer: dense, name: deep, units: 1}
  - {layer: add, input: [id_weights, genre_weights, pairs, deep]}

loss: {type: sigmoid_cross_entropy, target: liked}
metrics: [auc]
optimizer:
  type: adam
  groups: [{variables: "*/embeddings", type: rowwise_adagrad, learning_rate: 0.05, initial_accumulator_value: 1e-5}]

train:
  batch_size: 256
  epochs: 4
  log_every: 1000

cluster: {workers: 2, ps: 2}

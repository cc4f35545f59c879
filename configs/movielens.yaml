# Matrix factorisation with biases, on MovieLens. First run: configs/prepare_data.py movielens
seed: 1

data:
  train: data/movielens-train.csv
  validation: data/movielens-validation.csv

inputs:
  user: {columns: [user], type: category}
  movie: {columns: [movie], type: category}
  rating: {columns: [rating]}

model:
  - {layer: embedding, name: users, input: user, output_dim: 64, embeddings_regularizer: {l2: 0.1}}
  - {layer: embedding, name: movies, input: movie, output_dim: 64, embeddings_regularizer: {l2: 0.1}}
  - {layer: dot, name: affinity, input: [users, movies]}
  - {layer: embedding, name: user_bias, input: user, output_dim: 1, embeddings_initializer: zeros}
  - {layer: embedding, name: movie_bias, input: movie, output_dim: 1, embeddings_initializer: zeros}
  - {layer: add, input: [affinity, user_bias, movie_bias]}
  - {layer: rescale, scale: 1, offset: 3.54}  # the mean rating

loss: {type: mean_squared_error, target: rating}
metrics: [rmse]
optimizer: {type: adagrad, learning_rate: 0.1, initial_accumulator_value: 1e-5}

train:
  batch_size: 256
  epochs: 10
  log_every: 1000

cluster: {workers: 2, ps: 2}

# The topic of a short text: computers, politics, science or poetry. The texts, and their topics, are
# those of Debian's package fortunes. First run: configs/prepare_data.py fortunes
seed: 1

data:
  train: data/fortunes-train.csv
  validation: data/fortunes-validation.csv

inputs:
  text: {type: text, tokens: words, min_count: 2, max_length: 100, truncate: end}
  topic: category

model:
  - {layer: embedding, input: text, output_dim: 32}  # [batch, 100, 32], and a mask
  - {layer: dropout, rate: 0.5}
  - {layer: global_avg_pool1d}
  - {layer: dense, units: 4}

loss: {type: softmax_cross_entropy, target: topic}
metrics: [accuracy]
optimizer: {type: adam, learning_rate: 0.005}

train: {batch_size: 32, epochs: 10}

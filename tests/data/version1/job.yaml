# The other files here come from rankflow 0.1.0, and must never be written again:
#   step-7/       train job.yaml --ps 2 --set train.steps=7
#   model.h5      train job.yaml --ps 2
#   outputs.csv   predict model.h5 --data data.csv
seed: 1
data: {train: data.csv, validation: 0.2}
inputs: {size: {columns: [size]}, colour: {type: category}, kind: {type: category}}
model:
  - {layer: normalize, name: sizes, input: size}
  - {layer: embedding, name: colours, input: colour, output_dim: 2}
  - {layer: concat, input: [sizes, colours]}
  - {layer: dense, units: 2}
loss: {type: softmax_cross_entropy, target: kind}
metrics: [accuracy]
optimizer: {type: adam, learning_rate: 0.05}
train: {batch_size: 8, epochs: 4}

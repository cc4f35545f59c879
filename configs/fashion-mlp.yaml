# A 784-512-512-10 network on Fashion-MNIST, from Debian's package dataset-fashion-mnist.
seed: 1

data:
  train:
    image: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  validation:
    image: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz

model:
  - {layer: rescale, input: image, scale: 0.00392156862745098}  # 1/255
  - {layer: flatten}
  - {layer: dense, name: fc1, units: 512, activation: relu}
  - {layer: dense, name: fc2, units: 512, activation: relu}
  - {layer: dense, name: logits, units: 10}

loss: {type: softmax_cross_entropy, target: label}
metrics: [accuracy]
optimizer:
  type: adam
  learning_rate: 0.001
  schedule: {type: step, boundary_epochs: [4]}  # a tenth for the last epoch, so the result settles

train:
  mode: sync
  batch_size: 256
  epochs: 5
  log_every: 100

cluster: {workers: 2, ps: 1, transport: auto}

checkpoint: {every_steps: 1000, keep: 5}

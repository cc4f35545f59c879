# Three 3x3 convolutions with batch norm, on Fashion-MNIST.
seed: 1

data:
  train:
    image: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  validation:
    image: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    label: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz

# Pooling before batch norm and relu leaves those a quarter of the work.
model:
  - {layer: rescale, input: image, scale: 0.00392156862745098}  # 1/255
  - {layer: random_flip, mode: horizontal}

  - {layer: conv2d, name: conv1, filters: 32, kernel_size: 3, padding: same, use_bias: false}
  - {layer: max_pool}
  - {layer: batch_norm, name: norm1, momentum: 0.9}
  - {layer: activation, activation: relu}

  - {layer: conv2d, name: conv2, filters: 48, kernel_size: 3, padding: same, use_bias: false}
  - {layer: max_pool}
  - {layer: batch_norm, name: norm2, momentum: 0.9}
  - {layer: activation, activation: relu}

  - {layer: conv2d, name: conv3, filters: 96, kernel_size: 3, padding: same, use_bias: false}
  - {layer: batch_norm, name: norm3, momentum: 0.9}
  - {layer: activation, activation: relu}

  - {layer: flatten}
  - {layer: dropout, rate: 0.2}
  - {layer: dense, name: fc1, units: 128, use_bias: false}
  - {layer: batch_norm, name: norm4, momentum: 0.9}
  - {layer: activation, activation: relu}
  - {layer: dense, name: logits, units: 10}

loss: {type: softmax_cross_entropy, target: label, label_smoothing: 0.1}
metrics: [accuracy]
optimizer:
  type: adamw
  learning_rate: 0.005
  weight_decay: 0.05
  schedule: {type: cosine, warmup_epochs: 1}

train:
  batch_size: 128
  epochs: 12
  log_every: 100

checkpoint: {every_steps: 500, keep: 2}

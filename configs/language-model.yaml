# A small GPT that predicts the next character: the job that nanoGPT suggests for a CPU.
# It reads the licences in Debian's base-files. For another text, add --set data.train=FILE.
seed: 1

data:
  train: /usr/share/common-licenses/*-[0-9]*
  validation: 0.1  # the last tenth

inputs:
  text: {type: text, tokens: characters, window: 64}

model:
  - layer: embedding
    name: tokens
    input: text
    output_dim: 128
    embeddings_initializer: {type: random_normal, stddev: 0.02}
  - layer: position_embedding
    embeddings_initializer: {type: random_normal, stddev: 0.02}
  - layer: transformer_block
    repeat: 4
    num_heads: 4
    mlp_dim: 512
    causal: true
    kernel_initializer: {type: random_normal, stddev: 0.02}
  - {layer: layer_norm, epsilon: 1e-5}
  - {layer: dense, tie: tokens, use_bias: false}

loss: {type: softmax_cross_entropy, target: text}
metrics: [perplexity]

optimizer:
  type: adamw
  learning_rate: 0.001
  beta_2: 0.99
  epsilon: 1e-8
  weight_decay: 0.1
  global_clipnorm: 1
  schedule: {type: cosine, warmup_steps: 100, decay_steps: 1900, alpha: 0.1}
  groups:
    - {variables: ["*/bias", "*/gamma", "*/beta"], weight_decay: 0}

train: {batch_size: 12, steps: 2000}

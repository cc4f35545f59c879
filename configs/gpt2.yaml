# Fine-tunes GPT-2, with 124M parameters. docs/transformers.md says how to make its two files:
# tokens.npy has the ids of a text, and gpt2.safetensors the weights.
data: {train: tokens.npy}
inputs: {ids: {window: 256}}  # up to 1024
model:
  - {layer: embedding, name: tokens, input: ids, input_dim: 50257, output_dim: 768}
  - {layer: position_embedding, name: places, max_length: 1024}
  - {layer: dropout, rate: 0.1}
  - {layer: transformer_block, name: blocks, repeat: 12, num_heads: 12, causal: true, activation: gelu_tanh, dropout: 0.1}
  - {layer: layer_norm, name: norm, epsilon: 1e-5}
  - {layer: dense, name: logits, tie: tokens, use_bias: false}
loss: {type: softmax_cross_entropy, target: ids}
optimizer: {type: adamw, learning_rate: 3e-5, weight_decay: 0.01, global_clipnorm: 1}
train: {batch_size: 4, epochs: 1, init_from: gpt2.safetensors}

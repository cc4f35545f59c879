# A penguin's species, from a CSV file with numbers, categories and missing values.
# The file is in Debian's package r-cran-palmerpenguins. Dr. Kristen Gorman and the Palmer Station
# LTER Program collected the data, and Horst, Hill and Gorman (2020) publish it under CC0.
seed: 1

data:
  train: /usr/lib/R/site-library/palmerpenguins/extdata/penguins.csv
  validation: 0.25

inputs:
  size: {columns: [bill_length_mm, bill_depth_mm, flipper_length_mm, body_mass_g], fill: mean}
  island: {type: category}
  sex: {type: category}
  species: {type: category}

model:
  - {layer: normalize, name: sizes, input: size}
  - {layer: embedding, name: islands, input: island, output_dim: 2}
  - {layer: embedding, name: sexes, input: sex, output_dim: 2}
  - {layer: concat, input: [sizes, islands, sexes]}
  - {layer: dense, units: 16, activation: relu}
  - {layer: dense, units: 3}

loss: {type: softmax_cross_entropy, target: species}
metrics: [accuracy]
optimizer: {type: adam, learning_rate: 0.01}

train: {batch_size: 32, epochs: 20}

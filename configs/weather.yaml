# The next week's daily highs in Seattle, in degrees Celsius, from four weeks of rain, highs, lows
# and wind. The records are NOAA's, in the public domain. First run: configs/prepare_data.py weather
seed: 1

data:
  train: data/weather-train.h5            # 2012 to 2014
  validation: data/weather-validation.h5  # 2015

model:
  - {layer: normalize, input: past}  # [batch, 28, 4]
  - {layer: lstm, units: 32}
  - {layer: dense, units: 7}
  - {layer: rescale, scale: 7, offset: 16}  # about the highs' deviation and mean

loss: {type: mean_squared_error, target: highs}
metrics: [rmse]
optimizer: {type: adam, learning_rate: 0.003}

train: {batch_size: 32, epochs: 10}

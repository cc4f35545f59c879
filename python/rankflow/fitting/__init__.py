"""rf.fit: trains a live PyTorch or Keras model, by way of a file that rankflow imports."""

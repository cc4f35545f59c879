# A run in TensorFlow's TensorBoard, whose pages Chromium opens, and its trace in Chromium's DevTools.
SUITES += tensorboard

# The short form opens no browser.
suite/tensorboard: $(TF_PYTHON)
	$(call prepare,demo $(if $(filter short,$(WHAT)),,tensorboard),$(COMMAND))
	@$(call pytest_in,$(TF_PYTHON)) tests/interop/tensorboard

# Layers and ready configs against Keras.
SUITES += keras

suite/keras: $(TF_PYTHON)
	$(call prepare,demo,$(COMMAND) $(SHARED))
	@$(call pytest_in,$(TF_PYTHON)) tests/interop/keras

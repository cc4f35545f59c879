# make test-export   exported models in TensorFlow, TensorFlow Lite and ONNX Runtime

# They come from conda-forge, unless ONNX_PYTHON names a Python that has them.
ONNX_PYTHON ?= $(BUILD)/onnx/bin/python

$(BUILD)/onnx/bin/python:
	micromamba create -y -q -p $(abspath $(BUILD))/onnx -c conda-forge python=3.12 onnx onnxruntime

test-export: $(TF_PYTHON) $(ONNX_PYTHON)
	@.ci/packages install build demo
	@$(MAKE) --no-print-directory $(JOBS) $(COMMAND)
	@$(FOR_TESTS) ONNX_PYTHON=$(abspath $(ONNX_PYTHON)) $(TF_PYTHON) -m pytest -q -rs tests/interop/export

.PHONY: test-export

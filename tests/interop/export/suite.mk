# Exported models in TensorFlow, TensorFlow Lite and ONNX Runtime.
SUITES += export

# ONNX is installed here, unless ONNX_PYTHON names a Python that has it.
ONNX_PYTHON ?= $(BUILD)/onnx/bin/python

$(BUILD)/onnx/bin/python:
	@.ci/python-env $(BUILD)/onnx onnx onnxruntime h5py pytest

suite/export: $(TF_PYTHON) $(ONNX_PYTHON)
	$(call prepare,demo,$(COMMAND))
	@ONNX_PYTHON=$(abspath $(ONNX_PYTHON)) $(call pytest_in,$(TF_PYTHON)) tests/interop/export

# ONNX's own test data, and models that ONNX Runtime computes too.
SUITES += onnx

suite/onnx: $(ONNX_PYTHON)
	$(call prepare,demo onnx,$(COMMAND))
	@$(call pytest_in,$(ONNX_PYTHON)) tests/interop/onnx

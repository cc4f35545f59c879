# Layers, losses and optimizers against PyTorch.
SUITES += pytorch

# PyTorch is installed here, unless TORCH_PYTHON names a Python that has it.
TORCH_PYTHON ?= $(BUILD)/pytorch/bin/python

# conda-forge builds ONNX for another protobuf than PyTorch, so that comes from PyPI.
$(BUILD)/pytorch/bin/python:
	micromamba create -y -q -p $(abspath $(BUILD))/pytorch -c conda-forge python=3.12 pytorch-cpu=2.13 \
	    numpy h5py pytest pyyaml safetensors transformers timm pip
	$@ -m pip install -q onnx onnxruntime onnxscript || { rm $@; false; }

suite/pytorch: $(TORCH_PYTHON)
	$(call prepare,demo,$(COMMAND) $(SHARED))
	@$(call pytest_in,$(TORCH_PYTHON)) tests/interop/pytorch

# TensorFlow 1 scripts, under `python -m rankflow.tensorflow` and under TensorFlow itself.
SUITES += scripts

suite/scripts: $(TF_PYTHON)
	$(call prepare,demo test,all)
	@$(call pytest_in,$(TF_PYTHON)) tests/interop/scripts

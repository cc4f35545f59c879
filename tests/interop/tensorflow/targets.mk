# make test-tensorflow [SEED=N]   compare ops and whole graphs with TensorFlow
# make tensorflow-fixtures        rewrite the cases that `make test` checks without TensorFlow

SEED ?= 1
TF_CASES = $(BUILD)/tensorflow-cases
WITH_TF = TF_CPP_MIN_LOG_LEVEL=2 $(FOR_TESTS) $(TF_PYTHON)

# The cases stay after a failure, to be looked into.
test-tensorflow: $(TF_PYTHON)
	@.ci/packages install build demo
	@$(MAKE) --no-print-directory $(JOBS) $(COMMAND)
	@rm -rf $(TF_CASES)
	@$(WITH_TF) tests/interop/tensorflow/generate.py $(TF_CASES) --seed $(SEED)
	@RANKFLOW_CASES=$(abspath $(TF_CASES)) $(WITH_TF) -m pytest -q -rs tests/cli/commands/test_tensorflow_cases.py
	@rm -rf $(TF_CASES)

tensorflow-fixtures: $(TF_PYTHON)
	@rm -rf $(TF_CASES)
	@$(WITH_TF) tests/interop/tensorflow/generate.py $(TF_CASES) --small --kinds ops training variables control
	@tar --sort=name --owner=0 --group=0 --mtime=@0 -cJf tests/interop/tensorflow/fixtures.tar.xz -C $(TF_CASES) .

.PHONY: test-tensorflow tensorflow-fixtures

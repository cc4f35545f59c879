# Ops and whole graphs against TensorFlow. SEED=N draws other cases, and WHAT=short draws few.
# WHAT=fixtures also keeps them, as the cases that `make test` checks without TensorFlow.
SUITES += tensorflow

SEED ?= 1
TF_CASES = $(BUILD)/tensorflow-cases
WITH_TF = TF_CPP_MIN_LOG_LEVEL=2 $(FOR_TESTS) $(TF_PYTHON)
TF_DRAW_short := --small
TF_DRAW_fixtures := --small --kinds ops training variables control

# The cases stay after a failure, to be looked into.
suite/tensorflow: $(TF_PYTHON)
	$(call prepare,demo,$(COMMAND))
	@rm -rf $(TF_CASES)
	@$(WITH_TF) tests/interop/tensorflow/generate.py $(TF_CASES) --seed $(SEED) $(TF_DRAW_$(WHAT))
ifeq ($(WHAT),fixtures)
	@tar --sort=name --owner=0 --group=0 --mtime=@0 -cJf tests/interop/tensorflow/fixtures.tar.xz -C $(TF_CASES) .
endif
	@RANKFLOW_CASES=$(abspath $(TF_CASES)) $(WITH_TF) -m pytest -q -rs $(if $(TF_DRAW_$(WHAT)),,$(SELECTED)) \
	    tests/cli/commands/test_tensorflow_cases.py
	@rm -rf $(TF_CASES)

# make test-tensorboard  open a run in the real TensorBoard, and its trace in DevTools' engine
# make bench-logging     measure what the default logging costs

# TensorBoard comes from conda-forge, unless this names a Python that has it, pytest and h5py.
TENSORBOARD_PYTHON ?= $(BUILD)/tensorboard/bin/python

$(BUILD)/tensorboard/bin/python:
	micromamba create -y -q -p $(abspath $(BUILD))/tensorboard -c conda-forge python=3.12 \
	    tensorboard=2.20 'setuptools<81' pytest numpy h5py

test-tensorboard: $(TENSORBOARD_PYTHON)
	@.ci/packages install build demo tensorboard
	@test -d $(BUILD)/trace-engine/node_modules || \
	    npm install --silent --prefix $(BUILD)/trace-engine @paulirish/trace_engine@0.0.65
	@$(MAKE) --no-print-directory $(JOBS) all
	$(FOR_TESTS) $(TENSORBOARD_PYTHON) -m pytest -q tests/interop/tensorboard

bench-logging:
	@.ci/packages install build demo test
	@$(MAKE) --no-print-directory $(JOBS) all
	$$(.ci/packages python) bench/logging_cost.py $(COMMAND)

.PHONY: test-tensorboard bench-logging

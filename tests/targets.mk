# make test        the unit tests and the jobs, after installing what they need
# make test-slow   the long training runs

UNIT_TESTS := $(call programs,$(call under,tests/unit,.c))
RANK_TESTS := $(call programs,tests/ranks/*.c)
JOB_TESTS := tests/cli tests/ranks tests/project/test_*.py
FOR_TESTS = RANKFLOW_BUILD=$(abspath $(BUILD)) PYTHONPATH=$(CURDIR)/tests/support/python
PYTEST = $(FOR_TESTS) $$(.ci/packages python) -m pytest -q -rs

CHECK_FLAGS := $(call ask,flags check)
CHECK_LIBS  := $(call linker_part,$(CHECK_FLAGS))

$(BUILD)/obj/tests/%.o: EXTRA := -Itests -pthread $(call compiler_part,$(CHECK_FLAGS))

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(call objects,tests/support/*.c) $(STATIC)
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) $(CHECK_LIBS) $(TEST_LDFLAGS) -o $@

# Sees each allocation that our own objects make, and none of the libraries'.
$(BUILD)/tests/ranks/steady_step: TEST_LDFLAGS := \
    $(foreach f,malloc calloc realloc posix_memalign aligned_alloc strdup mmap,-Wl,--wrap=$(f))

test:
	@.ci/packages install build demo test
	@$(MAKE) --no-print-directory $(JOBS) all $(UNIT_TESTS) $(RANK_TESTS)
	@$(MAKE) --no-print-directory test-unit test-jobs

test-unit: $(UNIT_TESTS)
	@status=0; for program in $^; do $$program || status=1; done; exit $$status

test-jobs: all $(RANK_TESTS)
	@$(PYTEST) $(JOB_TESTS) -m 'not slow'

test-slow: all $(RANK_TESTS)
	@$(PYTEST) $(JOB_TESTS) -m slow

# For a build with SANITIZE=address.
test-leaks: $(EXAMPLES)
	@$(PYTEST) tests/project/test_examples.py

# TensorFlow comes from conda-forge, unless TF_PYTHON names a Python that has it.
TF_PYTHON ?= $(BUILD)/tensorflow/bin/python

$(BUILD)/tensorflow/bin/python:
	micromamba create -y -q -p $(abspath $(BUILD))/tensorflow -c conda-forge python=3.12 tensorflow-cpu=2.19 \
	    tensorboard h5py pytest

# A suite with needs of its own keeps its targets beside it.
include $(call under,$(wildcard tests/*/),targets.mk)

.PHONY: test test-unit test-jobs test-slow test-leaks

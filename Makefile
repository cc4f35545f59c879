# make          build the command, the libraries and the examples
# make demo     install missing packages, build, and train on 2 workers and 1 server
# make test     install missing packages, build, and run the tests
# make bench    compare the speed with that of TensorFlow, PyTorch and Horovod
# make lint     run the formatters' checks, the linters and the type checker
#
# CC, CFLAGS, LDFLAGS and PKG_CONFIG_PATH are honoured. Further settings:
#   BUILD=DIR          where to build
#   WERROR=1           make warnings errors
#   SANITIZE=LIST      build with -fsanitize=LIST
#   ONEDNN=no          build without oneDNN even if it is installed
#   VERBS=no           likewise for libibverbs
#   FASHION_MNIST=DIR  take the data for the demo and the tests from there

BUILD  ?= build
CFLAGS ?= -O2 -g
JOBS   := $(if $(findstring jobserver,$(MAKEFLAGS)),,-j$(shell nproc))

# ---- Dependencies ----

PACKAGES := mpi-c openblas hdf5 yaml-0.1 libprotobuf-c zlib
has_header = $(shell $(CC) $(CFLAGS) -E -include $(1) -xc /dev/null >/dev/null 2>&1 && echo yes)
ONEDNN   ?= $(call has_header,dnnl.h)
VERBS    ?= $(call has_header,infiniband/verbs.h)
override ONEDNN := $(filter yes,$(ONEDNN))
override VERBS  := $(filter yes,$(VERBS))

# -isystem keeps other projects' headers out of our warnings.
PACKAGE_CFLAGS := $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES) 2>/dev/null))
LIBS := $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) $(if $(ONEDNN),-ldnnl) \
        $(if $(VERBS),-libverbs) -lm

# ---- Flags ----

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wvla $(if $(WERROR),-Werror)
SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -fopenmp \
                $(if $(ONEDNN),-DRF_HAVE_ONEDNN) $(if $(VERBS),-DRF_HAVE_VERBS) \
                -Iinclude -Isrc -isystem $(BUILD)/gen $(PACKAGE_CFLAGS)
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
# Without contraction into FMAs, a loop gives the same bits on every CPU and wherever it is cut.
COMPILE = $(CC) $(SOURCE_FLAGS) $(WARNINGS) -ffp-contract=off -fno-math-errno -fPIC \
          -fvisibility=hidden -MMD -MP $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) $(EXTRA)
LINK = $(CC) -fopenmp -pthread $(SANITIZERS) $(CFLAGS) $(LDFLAGS)

$(BUILD)/obj/src/kernels/%.o: EXTRA := $(if $(SANITIZE),,-O3) -fno-trapping-math
$(BUILD)/obj/tests/%.o:       EXTRA  = -Itests $(shell pkg-config --cflags check)

# ---- The product ----

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)))

GENERATED := $(patsubst src/%.proto,$(BUILD)/gen/%.pb-c.c,$(wildcard src/*/*.proto))
LIBRARY_OBJECTS := $(call objects,src/*/*.c) $(GENERATED:.c=.o)
STATIC   := $(BUILD)/lib/librankflow.a
SHARED   := $(BUILD)/lib/librankflow.so
COMMAND  := $(BUILD)/bin/rankflow
CHECKED  := $(BUILD)/checked$(if $(ONEDNN),-onednn)$(if $(VERBS),-verbs)
EXAMPLES := $(call programs,examples/*.c)

all: $(COMMAND) $(STATIC) $(SHARED) $(EXAMPLES)

$(BUILD)/gen/%.pb-c.c: src/%.proto | $(CHECKED)
	@mkdir -p $(@D)
	@protoc-c -Isrc --c_out=$(BUILD)/gen $<

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c
	@$(COMPILE) -w -c $< -o $@

$(BUILD)/obj/%.o: %.c Makefile $(CHECKED) | $(GENERATED)
	@echo "  CC   $<"
	@mkdir -p $(@D)
	@$(COMPILE) -c $< -o $@

# Ops register themselves as the program starts. From an archive of separate objects, the linker
# would leave out those that are only ever asked for by name.
$(STATIC): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	@$(CC) -r -nostdlib $^ -o $(BUILD)/obj/rankflow.o
	@$(AR) rcs $@ $(BUILD)/obj/rankflow.o

$(SHARED): $(LIBRARY_OBJECTS)
	@echo "  LINK $@"
	@mkdir -p $(@D)
	@$(LINK) -shared -Wl,--version-script=src/exports.map $^ $(LIBS) -o $@

$(COMMAND): $(call objects,launcher/*.c) $(STATIC)
	@echo "  LINK $@"
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

$(BUILD)/examples/%: $(BUILD)/obj/examples/%.o $(SHARED)
	@mkdir -p $(@D)
	@$(LINK) $< -L$(BUILD)/lib -lrankflow -Wl,-rpath,'$$ORIGIN/../lib' -lm -o $@

# Its name changes when an optional library comes or goes, so that everything is compiled again.
$(CHECKED):
	@.ci/packages check build
	@mkdir -p $(@D) && rm -f $(BUILD)/checked* && touch $@

# ---- Running it ----

idx_files = '{image: $(FASHION_MNIST)/$(1)-images-idx3-ubyte.gz, label: $(FASHION_MNIST)/$(1)-labels-idx1-ubyte.gz}'
DEMO_DATA = --set data.train=$(call idx_files,train) --set data.validation=$(call idx_files,t10k)

demo:
	@.ci/packages install build demo
	@$(MAKE) --no-print-directory $(JOBS) all
	$(COMMAND) train configs/fashion-mlp.yaml --workers 2 --ps 1 $(if $(FASHION_MNIST),$(DEMO_DATA))

# TensorFlow comes from conda-forge, unless TF_PYTHON names a Python that has it.
TF_PYTHON ?= $(BUILD)/tensorflow/bin/python

$(BUILD)/tensorflow/bin/python:
	micromamba create -y -q -p $(abspath $(BUILD))/tensorflow -c conda-forge python=3.12 tensorflow-cpu=2.19 \
	    tensorboard h5py pytest

# ---- Tests ----

UNIT_TESTS := $(call programs,tests/unit/*.c)
RANK_TESTS := $(call programs,tests/ranks/*.c)
PYTEST = RANKFLOW_BUILD=$(abspath $(BUILD)) $$(.ci/packages python) -m pytest -q -rs

$(BUILD)/tests/%: $(BUILD)/obj/tests/%.o $(call objects,tests/support/*.c) $(STATIC)
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) $(shell pkg-config --libs check) $(TEST_LDFLAGS) -o $@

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
	@$(PYTEST) tests/jobs -m 'not slow'

test-slow: all $(RANK_TESTS)
	@$(PYTEST) tests/jobs -m slow

# For a build with SANITIZE=address.
test-leaks: $(EXAMPLES)
	@$(PYTEST) tests/jobs/test_examples.py

# A suite with needs of its own keeps its targets beside it.
include $(wildcard tests/*/targets.mk)

# ---- Style ----

C_FILES := $(wildcard src/*/*.c launcher/*.c examples/*.c tests/*/*.c)
HEADERS := $(wildcard include/*.h include/*/*.h src/*/*.h launcher/*.h tests/*/*.h)
SCRIPTS := .ci/run .ci/packages $(wildcard configs/*.sh tests/*/*.sh)
RUFF = $$(.ci/packages ruff)

format:
	@clang-format -i $(C_FILES) $(HEADERS)

lint:
	@.ci/packages install build lint
	@clang-format --dry-run --Werror $(C_FILES) $(HEADERS)
	@$(MAKE) --no-print-directory $(JOBS) $(addprefix tidy/,$(C_FILES))
	shellcheck $(SCRIPTS)
	$(RUFF) check . && $(RUFF) format --check .
	mypy --strict --ignore-missing-imports --cache-dir $(BUILD)/mypy $(wildcard tests/bench/*.py configs/*.py)

tidy/%: % | $(GENERATED)
	@clang-tidy --quiet $< -- $(filter-out -fopenmp,$(SOURCE_FLAGS)) -Itests -fno-caret-diagnostics

clean:
	rm -rf $(BUILD)

.PHONY: all demo test-slow test test-unit test-jobs test-leaks format lint clean
.SECONDARY: $(GENERATED) $(call objects,examples/*.c tests/*/*.c)
.DELETE_ON_ERROR:

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)

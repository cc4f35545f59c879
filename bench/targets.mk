# make bench              compares the speed with that of TensorFlow, PyTorch and Horovod.
#                         BENCH='--workloads mlp --rounds 1' picks a part; see compare.py --help.
# make bench-report       writes those results into docs/performance.md, with their plot
# make bench-compile      checks that compiling a plan grows linearly, up to 100,000 nodes
# make bench-products     compares our matrix product with OpenBLAS's
# make bench-p2p          compares our channels over MPI with bare MPI, on this host
# make bench-stragglers   measures what one slow worker costs each mode
# make bench-links        trains on shaped links, against a bound and against the prediction of plan

# The peers come from conda-forge, unless these and TF_PYTHON name Pythons that have them.
TORCH_PYTHON   ?= $(BUILD)/torch/bin/python
HOROVOD_PYTHON ?= $(BUILD)/horovod/bin/python

BENCH_RESULTS  ?= $(BUILD)/bench/results.json
BENCH_PROGRAMS := $(COMMAND) $(BUILD)/bench/line_fit $(BUILD)/bench/peak

$(BUILD)/torch/bin/python:
	micromamba create -y -q -p $(abspath $(BUILD))/torch -c conda-forge python=3.12 pytorch-cpu=2.13 numpy

$(BUILD)/horovod/bin/python:
	micromamba create -y -q -p $(abspath $(BUILD))/horovod -c conda-forge \
	    'horovod=0.28.1=cpu_mpi_mpich*' 'pytorch=2.1.*=cpu*' 'numpy<2'

$(addprefix $(BUILD)/bench/,line_fit compile products): $(BUILD)/bench/%: $(BUILD)/obj/bench/%.o $(STATIC)
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) -o $@

# It measures the CPU, so it ignores CFLAGS.
$(BUILD)/bench/peak: bench/peak.c
	@mkdir -p $(@D)
	@$(CC) -std=c11 -D_GNU_SOURCE -fopenmp $(WARNINGS) -O3 -march=native -ffp-contract=fast $< -o $@

bench-programs: $(BENCH_PROGRAMS)

bench: $(TF_PYTHON) $(TORCH_PYTHON) $(HOROVOD_PYTHON)
	@.ci/packages install build demo test bench
	@$(MAKE) --no-print-directory $(JOBS) bench-programs
	@$$(.ci/packages python) bench/compare.py $(COMMAND) --results $(BENCH_RESULTS) \
	    --tensorflow $(TF_PYTHON) --torch $(TORCH_PYTHON) --horovod $(HOROVOD_PYTHON) $(BENCH)

bench-report:
	@$$(.ci/packages python) bench/report.py $(BENCH_RESULTS) --page docs/performance.md

bench-compile bench-products: bench-%:
	@.ci/packages install build
	@$(MAKE) --no-print-directory $(JOBS) $(BUILD)/bench/$*
	@$(BUILD)/bench/$*

bench-p2p bench-stragglers bench-links: bench-%:
	@.ci/packages install build demo test bench
	@$(MAKE) --no-print-directory $(JOBS) $(COMMAND)
	@$$(.ci/packages python) bench/$*.py $(COMMAND)

.PHONY: bench bench-programs bench-report bench-compile bench-products bench-p2p bench-stragglers bench-links

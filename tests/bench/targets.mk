# make bench              compares the speed with TensorFlow's
# make bench-p2p          compares our channels over MPI with bare MPI, on this host
# make bench-stragglers   measures what one slow worker costs each mode

bench: $(TF_PYTHON)
	@.ci/packages install build demo bench
	@$(MAKE) --no-print-directory $(JOBS) all
	$(TF_PYTHON) tests/bench/compare.py $(COMMAND)

bench-p2p bench-stragglers: bench-%:
	@.ci/packages install build demo test
	@$(MAKE) --no-print-directory $(JOBS) $(COMMAND)
	@$$(.ci/packages python) tests/bench/$*.py $(COMMAND)

.PHONY: bench bench-p2p bench-stragglers

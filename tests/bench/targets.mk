# make bench-p2p          compares our channels over MPI with bare MPI, on this host
# make bench-stragglers   measures what one slow worker costs each mode

bench-p2p bench-stragglers: bench-%:
	@.ci/packages install build demo test
	@$(MAKE) --no-print-directory $(JOBS) $(COMMAND)
	@$$(.ci/packages python) tests/bench/$*.py $(COMMAND)

.PHONY: bench-p2p bench-stragglers

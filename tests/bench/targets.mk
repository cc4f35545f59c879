# make bench-p2p   compares our channels over MPI with bare MPI, on this host

bench-p2p:
	@.ci/packages install build test
	@$(MAKE) --no-print-directory $(JOBS) $(COMMAND)
	@$$(.ci/packages python) tests/bench/p2p.py $(COMMAND)

.PHONY: bench-p2p

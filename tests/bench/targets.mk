# make bench-stragglers   what one slow worker costs each mode

bench-stragglers:
	@.ci/packages install build demo test
	@$(MAKE) --no-print-directory $(JOBS) all
	$$(.ci/packages python) tests/bench/stragglers.py $(COMMAND)

.PHONY: bench-stragglers

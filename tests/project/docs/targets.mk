# make test-docs   the examples in the manual, and the walk-throughs for contributors

test-docs:
	@.ci/packages install build test
	@$(MAKE) --no-print-directory $(JOBS) all
	@$(PYTEST) tests/project/docs

.PHONY: test-docs

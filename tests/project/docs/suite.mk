# The examples in the manual, and the walk-throughs for contributors.
SUITES += docs

suite/docs:
	$(call prepare,demo test,all)
	@$(PYTEST) tests/project/docs

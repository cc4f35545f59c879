# Runs the tests of `make test` from a build of their own, with gcc, and lists the lines that never
# ran in build/coverage/lines.txt.
SUITES += coverage

COUNTED := $(abspath $(BUILD))/coverage
LAST_COUNTS := $(call objects,tests/project/coverage/*.c)

# Counters in the kernels' inner loops would slow the jobs past their deadlines.
COUNTED_BUILD = BUILD=$(COUNTED) CUDA=no CFLAGS='-O1 --coverage -fprofile-exclude-files=src/kernels/' \
    COUNTING='$(LAST_COUNTS) $(MPI_LIBS) $(foreach f,_exit _Exit MPI_Abort,-Wl,--wrap=$(f))'
LINK += $(COUNTING)

# A test that fails does not hold back the report.
suite/coverage: $(LAST_COUNTS)
	@.ci/packages install build demo test coverage
	@mkdir -p $(COUNTED) && find $(COUNTED) -name '*.gcda' -delete
	@status=0; $(MAKE) -k -j1 $(COUNTED_BUILD) suite/unit suite/jobs || status=1; \
	gcovr --filter src/ --filter launcher/ --exclude src/kernels/ --print-summary \
	    --output $(COUNTED)/lines.txt $(COUNTED)/obj/src $(COUNTED)/obj/launcher && exit $$status

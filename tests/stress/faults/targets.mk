# make test-faults    kills, freezes and cuts off ranks, runs the Slurm script, moves tensors of
#                     4 GiB, and runs the slow tests of damaged checkpoints
# make test-threads   runs jobs under ThreadSanitizer, from a build of their own

$(BUILD)/tests/stress/faults/ambush.so: tests/stress/faults/ambush.c Makefile $(CHECKED)
	@mkdir -p $(@D)
	@$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) $(LDFLAGS) -fPIC -shared $< $(MPI_LIBS) -o $@

test-faults:
	@.ci/packages install build test faults
	@$(MAKE) --no-print-directory $(JOBS) all $(RANK_TESTS) $(BUILD)/tests/stress/faults/ambush.so
	@$(PYTEST) tests/stress/faults --ignore tests/stress/faults/test_threads.py
	@$(PYTEST) $(JOB_TESTS) -m faults

THREAD_TESTS := bin/rankflow $(addprefix tests/ranks/,channels embeddings random_graphs replicas)

test-threads:
	@.ci/packages install build test
	@$(MAKE) --no-print-directory $(JOBS) BUILD=$(BUILD)/tsan SANITIZE=thread run-thread-tests

run-thread-tests: $(addprefix $(BUILD)/,$(THREAD_TESTS))
	@$(PYTEST) tests/stress/faults/test_threads.py

.PHONY: test-faults test-threads run-thread-tests

# Jobs under ThreadSanitizer, from a build of their own.
SUITES += threads

THREAD_TESTS := bin/rankflow $(addprefix tests/ranks/,channels embeddings random_graphs replicas)

suite/threads:
	$(call prepare,demo test,BUILD=$(BUILD)/tsan SANITIZE=thread $(addprefix $(BUILD)/tsan/,$(THREAD_TESTS)))
	@$(call pytest_in,RANKFLOW_BUILD=$(abspath $(BUILD))/tsan $$(.ci/packages python)) tests/stress/threads

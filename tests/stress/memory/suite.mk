# The unit tests and the examples under AddressSanitizer and UBSan, from a build of their own. It
# lacks oneDNN, so the kernels that stand in for it are tested too.
SUITES += memory

FOR_ASAN := BUILD=$(BUILD)/asan SANITIZE=address,undefined ONEDNN=no CFLAGS='-O1 -g'

suite/memory:
	@$(MAKE) $(FOR_ASAN) suite/unit
ifeq ($(WHAT),)
	@$(MAKE) $(JOBS) $(FOR_ASAN) $(EXAMPLES:$(BUILD)/%=$(BUILD)/asan/%)
	@$(call pytest_in,RANKFLOW_BUILD=$(abspath $(BUILD))/asan $$(.ci/packages python)) tests/project/test_examples.py
endif

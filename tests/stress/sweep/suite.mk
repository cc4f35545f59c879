# Fails each allocation and each call of the system once for each chain of three callers.
SUITES += failures

# The linker sends our own calls of each function that sweep.c wraps through there. It could not do
# that inside the static library, which is one object.

$(BUILD)/tests/unit/failures: $(call objects,tests/stress/sweep/sweep.c tests/unit/failures.c tests/support/*.c) \
                              $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) $(CHECK_LIBS) $$(nm $< | sed -n 's/.* T __wrap_/-Wl,--wrap=/p') -o $@

suite/failures:
	$(call prepare,test,$(BUILD)/tests/unit/failures)
	@RANKFLOW_CALLERS=3 CK_TIMEOUT_MULTIPLIER=30 $(BUILD)/tests/unit/failures

# Libraries that tests load with LD_PRELOAD, to watch or change what the command finds below it.

SHIMS := $(patsubst %.c,$(BUILD)/%.so,$(wildcard tests/support/shims/*.c))

$(BUILD)/tests/support/shims/%.so: tests/support/shims/%.c Makefile $(CHECKED)
	@mkdir -p $(@D)
	@$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC $< -ldl $(MPI_LIBS) -o $@

test-jobs test-slow: $(SHIMS)

# make lint     checks every C file, script and Python file
# make format   lays out the C files

C_FILES := $(wildcard src/*/*.c launcher/*.c examples/*.c tests/*/*.c)
HEADERS := $(wildcard include/*.h include/*/*.h src/*/*.h launcher/*.h tests/*/*.h)
SCRIPTS := .ci/run .ci/packages $(wildcard configs/*.sh tests/*/*.sh)
RUFF = $$(.ci/packages ruff)

format:
	@clang-format -i $(C_FILES) $(HEADERS)

lint:
	@.ci/packages install build lint
	@clang-format --dry-run --Werror $(C_FILES) $(HEADERS)
	@$(MAKE) --no-print-directory $(JOBS) $(addprefix tidy/,$(C_FILES))
	shellcheck $(SCRIPTS)
	$(RUFF) check . && $(RUFF) format --check .
	mypy --strict --ignore-missing-imports --cache-dir $(BUILD)/mypy $(wildcard tests/bench/*.py configs/*.py)

tidy/%: % | $(GENERATED)
	@clang-tidy --quiet $< -- $(filter-out -fopenmp,$(SOURCE_FLAGS)) -Itests -fno-caret-diagnostics

.PHONY: format lint

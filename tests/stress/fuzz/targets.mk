# make fuzz         runs each parser's fuzzer for FUZZ_SECONDS, under AddressSanitizer and UBSan
# make fuzz/NAME    runs one. What it has learnt stays in build/fuzz/corpus, and findings beside that.

FUZZ_SECONDS ?= 600
FUZZERS := $(basename $(notdir $(wildcard tests/stress/fuzz/*.c)))

$(addprefix $(BUILD)/fuzzers/,$(FUZZERS)): $(BUILD)/fuzzers/%: $(BUILD)/obj/tests/stress/fuzz/%.o $(STATIC)
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

fuzzers:
	@.ci/packages install build test fuzz
	@$(MAKE) --no-print-directory $(JOBS) BUILD=$(BUILD)/fuzz CC=clang ONEDNN=no VERBS=no \
	    CFLAGS='-O1 -g -Wno-pass-failed' \
	    SANITIZE=address,undefined,fuzzer-no-link $(addprefix $(BUILD)/fuzz/fuzzers/,$(FUZZERS))
	@$$(.ci/packages python) tests/stress/fuzz/seeds.py $(BUILD)/fuzz/corpus

fuzz: $(addprefix fuzz/,$(FUZZERS))

fuzz/%: fuzzers
	ASAN_OPTIONS=allocator_may_return_null=1 $(BUILD)/fuzz/fuzzers/$* $(BUILD)/fuzz/corpus/$* -verbosity=0 \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=20 -print_final_stats=1 -artifact_prefix=$(BUILD)/fuzz/$*-

.PHONY: fuzz fuzzers

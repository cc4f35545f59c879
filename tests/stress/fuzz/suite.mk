# Runs each parser's fuzzer for FUZZ_SECONDS, under AddressSanitizer and UBSan. WHAT=NAME runs one.
# What they have learnt stays in build/fuzz/corpus, and findings beside that.
SUITES += fuzz

FUZZ_SECONDS ?= 600
FUZZERS := $(basename $(notdir $(wildcard tests/stress/fuzz/*.c)))

$(addprefix $(BUILD)/fuzzers/,$(FUZZERS)): $(BUILD)/fuzzers/%: $(BUILD)/obj/tests/stress/fuzz/%.o $(STATIC)
	@mkdir -p $(@D)
	@$(LINK) -fsanitize=fuzzer $^ $(LIBS) -o $@

FOR_FUZZING := BUILD=$(BUILD)/fuzz CC=clang ONEDNN=no VERBS=no CFLAGS='-O1 -g -Wno-pass-failed' \
               SANITIZE=address,undefined,fuzzer-no-link

suite/fuzz:
	$(call prepare,test fuzz,$(FOR_FUZZING) $(addprefix $(BUILD)/fuzz/fuzzers/,$(FUZZERS)))
	@$(FOR_TESTS) $$(.ci/packages python) tests/stress/fuzz/seeds.py $(BUILD)/fuzz/corpus
	$(call run_each,fuzz,WHAT,$(FUZZERS),$(FUZZERS))

fuzz/%:
	ASAN_OPTIONS=allocator_may_return_null=1 $(BUILD)/fuzz/fuzzers/$* $(BUILD)/fuzz/corpus/$* -verbosity=0 \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=20 -print_final_stats=1 -artifact_prefix=$(BUILD)/fuzz/$*-

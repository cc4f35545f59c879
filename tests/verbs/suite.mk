# The verbs transport on this machine's adapter or, if it has none, on Soft-RoCE in a QEMU guest.
# VERBS_MACHINE=guest takes the guest anyway.
SUITES += verbs

VERBS_TESTS := $(COMMAND) $(addprefix $(BUILD)/tests/,verbs/strict-channels verbs/rankflow-without-verbs \
                                      ranks/channels ranks/random_graphs ranks/replicas ranks/steady_step)

$(BUILD)/tests/verbs/strict-channels: $(call objects,tests/verbs/strict.c tests/ranks/channels.c tests/support/*.c) $(STATIC)
	@mkdir -p $(@D)
	@$(LINK) $^ $(LIBS) $(CHECK_LIBS) -o $@ $(foreach f,open_device query_device \
	    create_cq create_qp destroy_qp reg_mr_iova2 dereg_mr dealloc_pd,-Wl,--wrap=ibv_$(f))

# What VERBS=no would build, without compiling everything again.
$(BUILD)/obj/without-verbs/%.o: %.c Makefile $(CHECKED)
	@mkdir -p $(@D)
	@$(COMPILE) -URF_HAVE_VERBS -c $< -o $@

$(BUILD)/tests/verbs/rankflow-without-verbs: $(COMMAND_OBJECTS) \
        $(filter-out $(BUILD)/obj/src/transport/%,$(LIBRARY_OBJECTS)) \
        $(patsubst %.c,$(BUILD)/obj/without-verbs/%.o,$(call under,src/transport,.c))
	@mkdir -p $(@D)
	@$(LINK) $^ $(filter-out -libverbs,$(LIBS)) -o $@

define prepare_verbs
@.ci/packages install build test verbs
@$(FOR_TESTS) $$(.ci/packages python) tests/verbs/machine.py || .ci/packages install guest
+@$(MAKE) $(JOBS) $(VERBS_TESTS)
endef

suite/verbs:
	$(prepare_verbs)
	@$(PYTEST) tests/verbs

# Kills, freezes and cuts off ranks, runs the Slurm script, moves tensors of 4 GiB, and runs the slow
# tests of damaged checkpoints.
SUITES += faults

suite/faults:
	$(call prepare,test faults $(if $(filter short,$(WHAT)),,slurm), \
	    all $(RANK_TESTS) $(SHIMS) $(BUILD)/tests/stress/faults/ambush.so)
	@$(PYTEST) tests/stress/faults
ifeq ($(WHAT),)
	@$(PYTEST) $(JOB_TESTS) -m faults
endif

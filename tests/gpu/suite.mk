# Everything that a GPU must pass, on real cards. WHAT=sim tries the suite itself without one.
SUITES += gpu

GPU_UNIT_TESTS := $(filter $(BUILD)/tests/unit/ops/gpu/% $(BUILD)/tests/unit/device/routines,$(UNIT_TESTS))

test-gpu: suite/gpu

# All that run.sh needs, for a tree that is to be checked elsewhere.
gpu-tests: all $(GPU_UNIT_TESTS) $(RANK_TESTS) $(SHIMS)

suite/gpu:
	$(call prepare,demo test,$(if $(WHAT),,CUDA=yes) gpu-tests)
	@$(FOR_TESTS) PYTHON=$$(.ci/packages python) TESTS_AT_ONCE=$(TESTS_AT_ONCE) tests/gpu/run.sh $(WHAT)

# ---- For `make test`: the plug-in with stand-ins for NVIDIA's libraries ----

STAND_IN := $(BUILD)/tests/support/cuda/librankflow-cuda.so
STAND_IN_OBJECTS := $(call objects,tests/support/cuda/*.c)
SIMULATED_KERNELS := $(call objects,$(call under,src/kernels/gpu,.c))
CUDA_TESTS := $(if $(CUDA_PLUGIN),$(STAND_IN) $(GPU_UNIT_TESTS))

$(STAND_IN_OBJECTS): private EXTRA = -Itests -Wno-unused-parameter $(call compiler_part,$(CUDA_FLAGS)) \
    -DKERNELS="$$(nm $(SIMULATED_KERNELS) | sed -n 's/.* [DR] \(.*\)/KERNEL(\1)/p' | xargs)"
$(STAND_IN_OBJECTS): $(SIMULATED_KERNELS) $(CUDA_CHECKED)

$(STAND_IN): $(CUDA_OBJECTS) $(STAND_IN_OBJECTS) $(SIMULATED_KERNELS)
	@mkdir -p $(@D)
	@$(link_plugin)

.PHONY: test-gpu gpu-tests

# The CUDA plug-in: this folder, and src/kernels/gpu as nvcc compiles it.

NVCC ?= $(firstword $(wildcard $(CUDA_HOME:%=%/bin/nvcc)) nvcc)
# One pass of the compiler gives code for Ampere, Ada and Hopper, and PTX for later cards.
CUDA_ARCHITECTURES ?= -gencode 'arch=compute_80,code=[sm_80,sm_90,compute_80]'

# NVIDIA's libraries do not load under the sanitizers.
CUDA_FLAGS := $(if $(SANITIZE)$(filter no,$(CUDA)),,$(strip $(call ask,flags cuda)))
ifeq ($(CUDA)$(SANITIZE)$(CUDA_FLAGS),yes)
$(error CUDA=yes needs nvcc 12 or later with a C++ compiler, cuBLASLt and cuDNN 9: see docs/install.md)
endif

CUDA_PLUGIN  := $(if $(CUDA_FLAGS),$(BUILD)/lib/librankflow-cuda.so)
CUDA_OBJECTS := $(call objects,src/device/cuda/*.c)
CUDA_KERNELS := $(patsubst %.c,$(BUILD)/obj/nvcc/%.o,$(call under,src/kernels/gpu,.c))

# As on the CPU: no contraction, denormals kept, and division and roots correctly rounded. Without
# exceptions or guarded statics, the host's side needs no C++ library.
NVCC_FLAGS = -x cu -std=c++17 -Isrc -fmad=false -ftz=false -prec-div=true -prec-sqrt=true -lineinfo \
             $(CUDA_ARCHITECTURES) -Xfatbin -compress-all \
             -Xcompiler -fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra

# Its name changes with the toolkit and the flags, but not with WERROR.
CUDA_CHECKED := $(BUILD)/cuda-$(firstword $(shell echo $(call quote,$(CUDA_FLAGS) $(NVCC_FLAGS)) | cksum))

# The new tags let LD_LIBRARY_PATH come before the run path, which conda's linker would not.
link_plugin = $(CC) -pthread $(CFLAGS) $(LDFLAGS) -shared $(filter %.o,$^) \
              -Wl,-z,defs,--enable-new-dtags,-soname,$(@F) \
              -Wl,--version-script=src/device/cuda/exports.map $(call linker_part,$(CUDA_FLAGS)) -lm -o $@

all: $(CUDA_PLUGIN)

# The command would load a plug-in that an earlier build left, with the kernels of that time.
ifeq ($(CUDA_PLUGIN),)
all: $(if $(wildcard $(BUILD)/lib/librankflow-cuda.so),remove-cuda-plugin)
endif

remove-cuda-plugin:
	@rm -f $(BUILD)/lib/librankflow-cuda.so

$(CUDA_CHECKED):
	@mkdir -p $(@D) && rm -f $(BUILD)/cuda-* && touch $@

$(CUDA_OBJECTS): EXTRA := $(call compiler_part,$(CUDA_FLAGS))
$(CUDA_OBJECTS): $(CUDA_CHECKED)

$(BUILD)/obj/nvcc/%.o: %.c $(CUDA_CHECKED)
	@echo "  NVCC $<"
	@mkdir -p $(@D)
	@$(NVCC) $(NVCC_FLAGS) $(if $(WERROR),-Werror all-warnings) -MMD -MP -c $< -o $@

$(BUILD)/lib/librankflow-cuda.so: $(CUDA_OBJECTS) $(CUDA_KERNELS) src/device/cuda/exports.map
	@echo "  LINK $@"
	@mkdir -p $(@D)
	@$(link_plugin)

.PHONY: remove-cuda-plugin

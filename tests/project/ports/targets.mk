# make test-ports      all of the below, on Debian for x86-64, with micromamba
# make test-conda      `make test` in packaging/environment.yml: the newest gcc, Open MPI, HDF5, oneDNN
# make test-mpich      `make test` with clang and MPICH, without oneDNN and libibverbs
# make test-old-cpus   the kernels' tests on emulated CPUs without AVX-512, and without AVX
# make test-aarch64    the same, cross-compiled for AArch64
# make test-exchange   each of these builds, and the plain one, reads the files of the others

PORTS := $(abspath $(BUILD))/ports
KERNEL_TESTS := $(call programs,tests/unit/kernels/*.c tests/unit/compile/fuse_conv.c \
    $(patsubst %,tests/unit/ops/%.c,convolution elementwise matmul normalization random rearrange reduce update))

SYSROOT := $(PORTS)/sysroot
ARM_LIBRARIES := $(SYSROOT)/usr/lib/aarch64-linux-gnu
ARM_EMULATOR := qemu-aarch64 -cpu neoverse-n1 -L $(SYSROOT)

IN_CONDA := micromamba run -p $(PORTS)/environment
FOR_CONDA := BUILD=$(PORTS)/conda
FOR_MPICH := BUILD=$(PORTS)/mpich CC=clang MPICC=mpicc.mpich ONEDNN=no VERBS=no
IN_SYSROOT := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) PKG_CONFIG_LIBDIR=$(ARM_LIBRARIES)/pkgconfig
FOR_AARCH64 := BUILD=$(PORTS)/aarch64 CC=aarch64-linux-gnu-gcc MPICC=no ONEDNN=no VERBS=no \
               CPPFLAGS='-idirafter $(SYSROOT)/usr/include' \
               LDFLAGS='-L$(ARM_LIBRARIES) -Wl,-rpath-link,$(ARM_LIBRARIES):$(SYSROOT)/lib/aarch64-linux-gnu'

$(PORTS)/environment/conda-meta/history: packaging/environment.yml
	micromamba create -y -q -p $(PORTS)/environment -f $<

$(SYSROOT):
	tests/project/ports/sysroot.sh $@

port-packages:
	@.ci/packages install build demo test mpich emulation

test-ports:
	@$(MAKE) --no-print-directory -j1 test-conda test-mpich test-old-cpus test-aarch64 test-exchange

test-conda: $(PORTS)/environment/conda-meta/history
	@$(IN_CONDA) make --no-print-directory $(FOR_CONDA) test

test-mpich: port-packages
	@$(MAKE) --no-print-directory $(FOR_MPICH) test

test-kernels: $(KERNEL_TESTS)
	@status=0; for program in $^; do CK_TIMEOUT_MULTIPLIER=10 $(EMULATOR) $$program || status=1; done; \
	    exit $$status

test-old-cpus: port-packages
	@$(MAKE) --no-print-directory $(JOBS) EMULATOR='qemu-x86_64 -cpu Haswell,check=off' test-kernels
	@$(MAKE) --no-print-directory $(JOBS) EMULATOR='qemu-x86_64 -cpu Nehalem' test-kernels

test-aarch64: port-packages $(SYSROOT)
	@$(IN_SYSROOT) $(MAKE) --no-print-directory $(JOBS) $(FOR_AARCH64) EMULATOR='$(ARM_EMULATOR)' test-kernels

test-exchange: port-packages $(PORTS)/environment/conda-meta/history $(SYSROOT)
	@$(MAKE) --no-print-directory $(JOBS) $(COMMAND)
	@$(IN_CONDA) make --no-print-directory $(JOBS) $(FOR_CONDA) $(PORTS)/conda/bin/rankflow
	@$(MAKE) --no-print-directory $(JOBS) $(FOR_MPICH) $(PORTS)/mpich/bin/rankflow
	@$(IN_SYSROOT) $(MAKE) --no-print-directory $(JOBS) $(FOR_AARCH64) $(PORTS)/aarch64/bin/rankflow
	@ARM_EMULATOR='$(ARM_EMULATOR)' $(PYTEST) tests/project/ports

.PHONY: port-packages test-ports test-conda test-mpich test-kernels test-old-cpus test-aarch64 test-exchange

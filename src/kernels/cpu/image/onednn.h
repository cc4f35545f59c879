/* oneDNN, if it is one that we can use. The build leaves it out when this does not compile. */
#ifndef RF_KERNELS_CPU_IMAGE_ONEDNN_H
#define RF_KERNELS_CPU_IMAGE_ONEDNN_H

#include <dnnl.h>

#if DNNL_VERSION_MAJOR < 2
#error "oneDNN must be of version 2 or later"
#endif

/* Under TBB or SYCL it would cut its sums by the host's cores, and the bits would vary. */
#if DNNL_CPU_RUNTIME != DNNL_RUNTIME_OMP && DNNL_CPU_RUNTIME != DNNL_RUNTIME_SEQ
#error "oneDNN must be built for OpenMP or for one thread"
#endif

#endif

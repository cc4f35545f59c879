#include "device/gpu.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "device/sim/sim.h"

#define CUDA_PLUGIN "librankflow-cuda.so"

/* The command and the shared library have the plug-in's folder in their run paths. It is never
 * unloaded, since CUDA's runtime leaves threads behind. */
static rf_status load_cuda(const rf_gpu_backend **out)
{
    void *plugin = dlopen(CUDA_PLUGIN, RTLD_NOW | RTLD_LOCAL);
    rf_gpu_plugin *open = plugin ? (rf_gpu_plugin *)dlsym(plugin, RF_GPU_PLUGIN_SYMBOL) : NULL;
    if (!open)
        return rf_error(RF_ERR_UNSUPPORTED,
                        "cannot load the CUDA plug-in (%s); it is built where make finds nvcc, and "
                        "needs cuBLAS and cuDNN: see docs/gpus.md",
                        dlerror());
    return open(RF_VERSION, rf_error, out);
}

rf_status rf_gpu_backend_find(const char *name, const rf_gpu_backend **out)
{
    *out = NULL;
    if (!name || strcmp(name, "cpu") == 0)
        return RF_OK;
    if (strcmp(name, "cuda") == 0)
        return load_cuda(out);
    if (strcmp(name, rf_sim_backend.name) != 0)
        return rf_error(RF_ERR_ARGUMENT, "the device is \"%s\", expected cpu, cuda or sim", name);
    *out = &rf_sim_backend;
    return RF_OK;
}

/* The plug-in and its libraries take long to load, so the driver's file is looked for first. */
const rf_gpu_backend *rf_gpu_backend_at_hand(void)
{
    const rf_gpu_backend *backend = getenv("RANKFLOW_SIM") ? &rf_sim_backend : NULL;
    if (!backend && (access("/dev/nvidiactl", F_OK) != 0 || load_cuda(&backend) != RF_OK))
        return NULL;
    int count;
    return backend->count(&count) == RF_OK ? backend : NULL;
}

/* cuDNN's stand-in. Its heuristic lists the engines that must be passed over first: one whose
 * results vary, one for tensor cores, and one that refuses. The last takes no dilated NHWC. */
#include <dlfcn.h>

#include "support/cuda/stand_in.h"

#define WORKSPACE_BYTES 1000
#define MOST_ATTRIBUTES 8

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define OPERATION(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name

enum {
    VARYING,
    TENSOR_CORES,
    REFUSING,
    PLAIN,
    ENGINES
};

struct cudnnContext {
    cudaStream_t stream;
};

typedef struct descriptor descriptor;

typedef union {
    int64_t integers[4];
    void *pointers[4];
    const descriptor *part;
    int constant;
} value;

struct descriptor {
    cudnnBackendDescriptorType_t type;
    cudnnBackendDescriptor_t real; /* of the kinds that need no card */
    bool is_final;
    int engine, count;
    const descriptor *operation; /* of an engine's configuration */
    cudnnBackendAttributeName_t names[MOST_ATTRIBUTES];
    value values[MOST_ATTRIBUTES];
};

static const value *get(const descriptor *d, cudnnBackendAttributeName_t name)
{
    int i = 0;
    while (i < d->count && d->names[i] != name)
        i++;
    REQUIRE(i < d->count);
    return &d->values[i];
}

/* ---- Computing ---- */

typedef struct {
    int64_t dims[4], strides[4], id;
    void *data;
} tensor;

typedef struct {
    tensor x, w, y;
    int result, engine; /* 'x', 'w' or 'y' */
    cudaDataType type;
    value padding, strides, dilations;
    void *workspace;
} convolution;

static tensor read_tensor(const descriptor *d)
{
    tensor t = { .id = get(d, CUDNN_ATTR_TENSOR_UNIQUE_ID)->integers[0] };
    memcpy(t.dims, get(d, CUDNN_ATTR_TENSOR_DIMENSIONS), sizeof t.dims);
    memcpy(t.strides, get(d, CUDNN_ATTR_TENSOR_STRIDES), sizeof t.strides);
    return t;
}

static convolution read_convolution(const descriptor *configuration)
{
    static const cudnnBackendAttributeName_t names[][4] = {
        { OPERATION(FORWARD_X), OPERATION(FORWARD_W), OPERATION(FORWARD_Y),
          OPERATION(FORWARD_CONV_DESC) },
        { OPERATION(BWD_FILTER_X), OPERATION(BWD_FILTER_DW), OPERATION(BWD_FILTER_DY),
          OPERATION(BWD_FILTER_CONV_DESC) },
        { OPERATION(BWD_DATA_DX), OPERATION(BWD_DATA_W), OPERATION(BWD_DATA_DY),
          OPERATION(BWD_DATA_CONV_DESC) },
    };
    const descriptor *op = configuration->operation;
    unsigned pass = op->type - CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR;
    const descriptor *window = get(op, names[pass][3])->part;
    REQUIRE(get(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE)->constant == CUDNN_CROSS_CORRELATION);
    bool is_double = get(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)->constant == CUDNN_DATA_DOUBLE;
    convolution c = {
        .x = read_tensor(get(op, names[pass][0])->part),
        .w = read_tensor(get(op, names[pass][1])->part),
        .y = read_tensor(get(op, names[pass][2])->part),
        .result = "ywx"[pass],
        .engine = configuration->engine,
        .type = is_double ? CUDA_R_64F : CUDA_R_32F,
        .padding = *get(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
        .strides = *get(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
        .dilations = *get(window, CUDNN_ATTR_CONVOLUTION_DILATIONS),
    };
    for (int i = 0; i < 2; i++) {
        int64_t extent = (c.w.dims[2 + i] - 1) * c.dilations.integers[i] + 1;
        int64_t slack = c.x.dims[2 + i] + 2 * c.padding.integers[i] - extent;
        REQUIRE(slack >= 0 && c.y.dims[2 + i] == 1 + slack / c.strides.integers[i]);
    }
    return c;
}

static int64_t count_of(const tensor *t)
{
    return t->dims[0] * t->dims[1] * t->dims[2] * t->dims[3];
}

/* Gives the place of an element, and its indices. */
static int64_t unravel(const tensor *t, int64_t number, int64_t indices[4])
{
    int64_t place = 0;
    for (int i = 3; i >= 0; number /= t->dims[i--])
        place += (indices[i] = number % t->dims[i]) * t->strides[i];
    return place;
}

static double factor(const convolution *c, const tensor *t, int64_t place)
{
    double loaded = stand_in_load(c->type, t->data, place);
    return c->engine == TENSOR_CORES && c->type == CUDA_R_32F ? stand_in_tf32(loaded) : loaded;
}

static void convolve(const void *arguments)
{
    const convolution *c = arguments;
    const tensor *result = c->result == 'x' ? &c->x : c->result == 'w' ? &c->w : &c->y;
    memset(c->workspace, 0xff, WORKSPACE_BYTES);
    double *sums = stand_in_new((size_t)count_of(result) * sizeof *sums);
    int64_t channels = c->w.dims[1], filters = c->w.dims[0] / (c->x.dims[1] / channels);
    int64_t taps = count_of(&c->w) / c->w.dims[0], o[4], t[4];
    for (int64_t term = 0; term < count_of(&c->y) * taps; term++) {
        int64_t y = unravel(&c->y, term / taps, o),
                w = unravel(&c->w, o[1] * taps + term % taps, t);
        int64_t x = o[0] * c->x.strides[0] + (o[1] / filters * channels + t[1]) * c->x.strides[1];
        bool is_inside = true;
        for (int i = 0; i < 2; i++) {
            int64_t at = o[2 + i] * c->strides.integers[i] + t[2 + i] * c->dilations.integers[i] -
                         c->padding.integers[i];
            is_inside &= at >= 0 && at < c->x.dims[2 + i];
            x += at * c->x.strides[2 + i];
        }
        if (is_inside && result == &c->y)
            sums[y] += factor(c, &c->x, x) * factor(c, &c->w, w);
        else if (is_inside && result == &c->w)
            sums[w] += factor(c, &c->x, x) * factor(c, &c->y, y);
        else if (is_inside)
            sums[x] += factor(c, &c->w, w) * factor(c, &c->y, y);
    }
    for (int64_t i = 0; i < count_of(result); i++)
        stand_in_store(c->type, result->data, i, sums[i]);
    free(sums);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t pack)
{
    REQUIRE(((descriptor *)plan)->is_final && ((descriptor *)pack)->is_final);
    convolution c = read_convolution(get(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->part);
    for (int i = 0; i < 3; i++) {
        int64_t id = get(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)->integers[i];
        tensor *t = id == c.x.id ? &c.x : id == c.w.id ? &c.w : &c.y;
        t->data = get(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)->pointers[i];
        REQUIRE((uintptr_t)t->data % 16 == 0);
    }
    c.workspace = get(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)->pointers[0];
    REQUIRE(c.engine != VARYING);
    return stand_in_queue(handle->stream, convolve, &c, sizeof c) ? CUDNN_STATUS_EXECUTION_FAILED
                                                                  : CUDNN_STATUS_SUCCESS;
}

/* ---- Descriptors ---- */

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t *out)
{
    descriptor *d = *out = stand_in_new(sizeof *d);
    d->type = type;
    bool needs_card = type == CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR ||
                      (type >= CUDNN_BACKEND_ENGINE_DESCRIPTOR &&
                       type <= CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    return needs_card ? CUDNN_STATUS_SUCCESS : REAL(cudnnBackendCreateDescriptor)(type, &d->real);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t opaque)
{
    descriptor *d = opaque;
    if (d->real)
        REAL(cudnnBackendDestroyDescriptor)(d->real);
    free(d);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t opaque,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void *values)
{
    descriptor *d = opaque;
    bool is_short = type == CUDNN_TYPE_DATA_TYPE || type == CUDNN_TYPE_CONVOLUTION_MODE ||
                    type == CUDNN_TYPE_HEUR_MODE || type == CUDNN_TYPE_FLOAT;
    REQUIRE(!d->is_final && d->count < MOST_ATTRIBUTES && count <= 4);
    d->names[d->count] = name;
    const value *kept = memcpy(&d->values[d->count++], values, (size_t)count * (is_short ? 4 : 8));
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
        REQUIRE(kept->part->is_final);
        values = &kept->part->real;
    }
    return d->real ? REAL(cudnnBackendSetAttribute)(d->real, name, type, count, values)
                   : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t opaque)
{
    descriptor *d = opaque;
    if (d->type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
        convolution c = read_convolution(get(d, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)->part);
        bool is_dilated = c.dilations.integers[0] * c.dilations.integers[1] > 1;
        if (c.engine == REFUSING || (is_dilated && c.x.strides[3] > 1))
            return CUDNN_STATUS_NOT_SUPPORTED_LAYOUT;
    }
    d->is_final = true;
    return d->real ? REAL(cudnnBackendFinalize)(d->real) : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t opaque,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room,
                                       int64_t *count, void *values)
{
    const descriptor *d = opaque;
    descriptor **parts = values;
    REQUIRE(d->is_final);
    *count = 1;
    if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
        const descriptor *graph = get(d, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)->part;
        for (int i = 0; i < (*count = ENGINES) && i < room; i++) {
            parts[i]->engine = i;
            parts[i]->operation = get(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS)->part;
            parts[i]->is_final = true;
        }
    } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
        parts[0]->engine = d->engine;
        parts[0]->is_final = true;
    } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
        *count = d->engine <= TENSOR_CORES;
        *(cudnnBackendNumericalNote_t *)values = d->engine == VARYING
                                                     ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC
                                                     : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    } else {
        REQUIRE(name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
        *(int64_t *)values = WORKSPACE_BYTES;
    }
    return CUDNN_STATUS_SUCCESS;
}

/* ---- Handles ---- */

size_t cudnnGetCudartVersion(void)
{
    return (size_t)stand_in_setting("STAND_IN_CUDNN_CUDA", (int)REAL(cudnnGetCudartVersion)());
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *out)
{
    *out = stand_in_new(sizeof **out);
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    free(handle);
    return CUDNN_STATUS_SUCCESS;
}

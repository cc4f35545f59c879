#include "graph/shared_constant.h"

#include <string.h>

#define LEAST_BULK_BYTES 4096

struct rf_bulk {
    atomic_size_t references;
    _Alignas(RF_ALIGNMENT) char data[];
};

/* With no references yet. NULL without memory. */
static rf_bulk *create(const rf_tensor *tensor)
{
    rf_bulk *bulk = rf_alloc_buffer(sizeof *bulk + rf_tensor_bytes(tensor));
    if (bulk) {
        atomic_init(&bulk->references, 0);
        memcpy(bulk->data, tensor->data, rf_tensor_bytes(tensor));
    }
    return bulk;
}

rf_status rf_graph_keep_attr(rf_graph *g, const rf_attr *attr, rf_attr *out)
{
    const rf_tensor *tensor = &attr->as.tensor;
    if (attr->kind != RF_KIND_TENSOR || rf_tensor_check(tensor) != RF_OK ||
        rf_tensor_bytes(tensor) < LEAST_BULK_BYTES)
        return rf_attr_copy(&g->pool, attr, out);

    const char *name = rf_pool_format(&g->pool, "%s", attr->name);
    if (!name ||
        !rf_reserve(&g->bulks.at, &g->bulks.capacity, g->bulks.count + 1, sizeof(rf_bulk *)))
        return RF_ERR_MEMORY;
    rf_bulk *bulk = attr->bulk ? attr->bulk : create(tensor);
    if (!bulk)
        return RF_ERR_MEMORY;
    atomic_fetch_add(&bulk->references, 1);
    g->bulks.at[g->bulks.count++] = bulk;
    *out = *attr;
    out->name = name;
    out->bulk = bulk;
    out->as.tensor.data = bulk->data;
    return RF_OK;
}

void rf_shared_constants_release(rf_graph *g)
{
    for (size_t i = 0; i < g->bulks.count; i++)
        if (atomic_fetch_sub(&g->bulks.at[i]->references, 1) == 1)
            free(g->bulks.at[i]);
    free(g->bulks.at);
}

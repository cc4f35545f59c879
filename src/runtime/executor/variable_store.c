#include "runtime/executor/variable_store.h"

#include <string.h>

#include "transport/shm/heap.h"

/* A worker with a colocated server has two tasks, whose variables are distinct. */
#define KEY_FORMAT "%s:%s" /* the job and the variable */

void rf_store_init(rf_store *store)
{
    *store = (rf_store){ .lock = PTHREAD_MUTEX_INITIALIZER, .map_lock = PTHREAD_MUTEX_INITIALIZER };
}

static void destroy_shard(void *pointer)
{
    rf_stored_shard *shard = pointer;
    if (shard->card)
        rf_card_free(shard->card, RF_GPU_PRIVATE, shard->whole.data);
    else if (shard->table)
        rf_table_destroy(shard->table);
    else
        rf_network_free(shard->whole.data);
    free(shard);
}

void rf_store_release(rf_store *store)
{
    rf_map_release(&store->shards, destroy_shard);
    pthread_mutex_destroy(&store->lock);
    pthread_mutex_destroy(&store->map_lock);
}

static rf_status check_same(const rf_stored_shard *kept, const rf_stored_shard *asked,
                            const rf_node *node)
{
    const char *name = rf_shard_variable(node);
    const rf_table_form form = rf_node_table_traits(node).form, plain = { 0 };
    if (!rf_table_forms_equal(&form, kept->table ? &kept->table->form : &plain))
        return rf_error(RF_ERR_EXISTS, "variable \"%s\" is another kind of table for another graph",
                        name);
    if (kept->whole.dtype != asked->whole.dtype ||
        !rf_shape_equal(kept->whole.shape, asked->whole.shape))
        return rf_error(RF_ERR_EXISTS,
                        "variable \"%s\" is %s %s here, but another graph made it %s %s", name,
                        rf_dtype_name(asked->whole.dtype), rf_shape_text(asked->whole.shape).text,
                        rf_dtype_name(kept->whole.dtype), rf_shape_text(kept->whole.shape).text);
    if (kept->card != asked->card)
        return rf_error(RF_ERR_EXISTS,
                        "variable \"%s\" is on another device for another graph or session; those "
                        "that share variables must place them alike",
                        name);
    if (memcmp(&kept->rows, &asked->rows, sizeof kept->rows) != 0)
        return rf_error(RF_ERR_EXISTS,
                        "variable \"%s\" was cut differently for another graph; graphs that share "
                        "variables must create the same ones, in the same order",
                        name);
    return RF_OK;
}

static rf_status find_owner(const rf_store *store, const rf_node *node, const char *name,
                            rf_table **out)
{
    rf_pool pool = { 0 };
    const char *key = rf_pool_format(&pool, KEY_FORMAT, node->device.job, name);
    const rf_stored_shard *owner = key ? rf_map_get(&store->shards, key) : NULL;
    rf_pool_release(&pool);
    *out = owner ? owner->table : NULL;
    return *out ? RF_OK
                : rf_error(RF_ERR_STATE, "its table \"%s\" must be initialised first", name);
}

/* A table is never in shared memory: only its rows are sent, and it needs huge pages the most. */
static rf_status create_table(const rf_store *store, const rf_node *node, rf_stored_shard *shard)
{
    const rf_table_traits traits = rf_node_table_traits(node);
    rf_table *owner = NULL;
    if (traits.keys_of)
        RF_TRY(find_owner(store, node, traits.keys_of, &owner));
    RF_TRY(rf_table_create(&traits.form, &shard->whole, shard->rows, owner, &shard->table));
    shard->whole.data = shard->table->rows;
    return RF_OK;
}

static rf_status allocate(const rf_store *store, const rf_network *network, const rf_node *node,
                          rf_stored_shard *shard)
{
    size_t row_bytes = rf_tensor_row_bytes(&shard->whole);
    size_t bytes = (size_t)shard->rows.count * row_bytes;
    void **data = &shard->whole.data;
    if (shard->card)
        return rf_card_allocate(shard->card, RF_GPU_PRIVATE, RF_MAX(bytes, 1), "it", data);
    if (rf_node_is_table(node))
        return create_table(store, node, shard);
    *data = rf_network_has_own_memory(network)
                ? rf_heap_alloc_in_phase(bytes, (size_t)shard->rows.first * row_bytes)
                : rf_alloc_buffer(bytes);
    return *data ? RF_OK : RF_ERR_MEMORY;
}

/* Takes over `asked`. */
static rf_status find_or_keep(rf_store *store, const rf_network *network, rf_stored_shard *asked,
                              const rf_node *node, rf_stored_shard **out)
{
    *out = rf_map_get(&store->shards, asked->key);
    rf_status status;
    if (*out) {
        status = check_same(*out, asked, node);
    } else {
        status = allocate(store, network, node, asked);
        if (status == RF_OK)
            status = rf_map_put(&store->shards, asked->key, asked);
        if (status == RF_OK) {
            *out = asked;
            return RF_OK;
        }
        status = rf_error_wrap(status, "variable \"%s\"", rf_shard_variable(node));
    }
    destroy_shard(asked);
    return status;
}

rf_status rf_store_bind(rf_store *store, const rf_network *network, rf_card *card,
                        const rf_node *node, rf_stored_shard **shard, void **data)
{
    const rf_shard_attrs *attrs = node->parsed;
    size_t key_size = strlen(node->device.job) + strlen(attrs->variable) + 2;
    rf_stored_shard *asked = rf_alloc(1, sizeof *asked + key_size);
    if (!asked)
        return RF_ERR_MEMORY;
    snprintf(asked->key, key_size, KEY_FORMAT, node->device.job, attrs->variable);
    asked->whole = (rf_tensor){ attrs->dtype, attrs->shape, NULL };
    asked->card = card;
    asked->rows = (rf_strided_rows){ attrs->shard_first, attrs->shard_rows, attrs->stride };

    pthread_mutex_lock(&store->map_lock);
    rf_status status = find_or_keep(store, network, asked, node, shard);
    pthread_mutex_unlock(&store->map_lock);
    RF_TRY(status);
    const rf_tensor *whole = &(*shard)->whole;
    size_t row_bytes = (*shard)->table ? (*shard)->table->row_bytes : rf_tensor_row_bytes(whole);
    *data =
        whole->data ? (char *)whole->data + (size_t)rf_shard_window(attrs).first * row_bytes : NULL;
    return RF_OK;
}

/* A plan sets a shard's chunks in order. */
void rf_stored_shard_mark_set(rf_stored_shard *shard, const rf_node *node)
{
    rf_rows window = rf_shard_window(node->parsed);
    if (window.first <= shard->rows_set)
        shard->rows_set = RF_MAX(shard->rows_set, window.first + window.count);
    if (shard->rows_set == shard->rows.count)
        atomic_store(&shard->initialized, true);
}

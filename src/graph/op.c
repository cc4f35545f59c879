#include "graph/op.h"

#include <pthread.h>
#include <string.h>

#include "base/map.h"
#include "graph/guard.h"

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static rf_map registry;

rf_status rf_op_def_register(const rf_op_def *def)
{
    pthread_mutex_lock(&registry_lock);
    rf_status status = rf_map_get(&registry, def->name)
                           ? rf_error(RF_ERR_EXISTS, "the op %s exists already", def->name)
                           : rf_map_put(&registry, def->name, (void *)def);
    pthread_mutex_unlock(&registry_lock);
    return status;
}

const rf_op_def *rf_op_def_find(const char *name)
{
    pthread_mutex_lock(&registry_lock);
    const rf_op_def *def = rf_map_get(&registry, name);
    pthread_mutex_unlock(&registry_lock);
    return def;
}

const rf_op_def *rf_op_def_at(size_t index)
{
    const rf_op_def *def = NULL;
    pthread_mutex_lock(&registry_lock);
    for (size_t i = 0; i < registry.capacity && !def; i++)
        if (registry.slots[i].key && index-- == 0)
            def = registry.slots[i].value;
    pthread_mutex_unlock(&registry_lock);
    return def;
}

static size_t count_inputs(const rf_op_def *def, unsigned with_flags)
{
    size_t count = 0;
    for (size_t i = 0; i < RF_OP_MAX_INPUTS && def->inputs[i].name; i++)
        count += (def->inputs[i].flags & with_flags) == with_flags;
    return count;
}

static size_t length_of_lists(const rf_op_def *def, size_t n_in)
{
    size_t lists = count_inputs(def, RF_INPUT_LIST), singles = count_inputs(def, 0) - lists;
    return lists && n_in > singles ? (n_in - singles) / lists : 0;
}

rf_status rf_op_def_check_arity(const rf_op_def *def, size_t n_in, size_t *list_length)
{
    size_t lists = count_inputs(def, RF_INPUT_LIST), declared = count_inputs(def, 0);
    size_t length = length_of_lists(def, n_in);
    bool fits = lists ? length && n_in == declared - lists + lists * length
                      : n_in == declared || n_in == declared - count_inputs(def, RF_INPUT_OPTIONAL);
    if (!fits && !rf_op_def_is_guarded(def, n_in))
        return rf_error(RF_ERR_ARGUMENT, "%zu inputs given, expected %zu%s", n_in, declared,
                        lists ? " or more" : "");
    *list_length = length;
    return RF_OK;
}

const rf_attr_def *rf_op_def_attr(const rf_op_def *def, const char *name)
{
    for (const rf_attr_def *row = def->attrs; row && row->fallback.name; row++)
        if (strcmp(row->fallback.name, name) == 0)
            return row;
    return NULL;
}

bool rf_op_def_counts_lists(const rf_op_def *def)
{
    bool mixes_dtypes = !def->inputs[0].type && rf_op_def_attr(def, "T");
    return count_inputs(def, RF_INPUT_LIST) && !mixes_dtypes;
}

bool rf_op_def_knows_attr(const rf_op_def *def, const char *name)
{
    for (size_t i = 0; i < RF_OP_MAX_INPUTS; i++)
        if (def->inputs[i].type && strcmp(def->inputs[i].type, name) == 0)
            return true;
    return rf_op_def_attr(def, name) || (strcmp(name, "N") == 0 && rf_op_def_counts_lists(def));
}

const rf_input_def *rf_op_def_input(const rf_op_def *def, size_t n_in, size_t index)
{
    static const rf_input_def guard = { "guard", NULL, RF_ONLY(RF_BOOL), RF_INPUT_SCALAR };
    for (const rf_input_def *input = def->inputs;; input++) {
        if (input == def->inputs + RF_OP_MAX_INPUTS || !input->name)
            return &guard;
        size_t span = input->flags & RF_INPUT_LIST ? length_of_lists(def, n_in) : 1;
        if (index < span)
            return input;
        index -= span;
    }
}

bool rf_op_def_is_guarded(const rf_op_def *def, size_t n_in)
{
    return def->inputs[0].flags == RF_INPUT_REF && n_in == count_inputs(def, 0) + 1 &&
           n_in <= RF_OP_MAX_INPUTS && !count_inputs(def, RF_INPUT_LIST);
}

bool rf_op_def_writes(const rf_op_def *def)
{
    return count_inputs(def, RF_INPUT_REF) > 0;
}

bool rf_op_def_takes_ids(const rf_op_def *def)
{
    return count_inputs(def, RF_INPUT_IDS) > 0;
}

bool rf_op_def_has_effect(const rf_op_def *def)
{
    return def->flags & (RF_OP_STATEFUL | RF_OP_JOINT | RF_OP_BLOCKING) || rf_op_def_writes(def);
}

rf_status rf_infer_like_input(const rf_infer_args *args)
{
    for (size_t i = 0; i < args->n_out; i++)
        args->out[i] = args->in[0];
    return RF_OK;
}

#include "ops/replica/terms.h"

rf_sum_form rf_sum_form_of(const rf_kernel_args *args)
{
    const rf_sum_form *form = args->def->context;
    return form ? *form : (rf_sum_form){ RF_TERMS_AS_GIVEN, false };
}

rf_sum_attrs rf_sum_attrs_of(const rf_kernel_args *args)
{
    return args->def->attrs_size ? *(const rf_sum_attrs *)args->attrs
                                 : (rf_sum_attrs){ .finite = "" };
}

static bool is_joint(const rf_kernel_args *args)
{
    return args->def->flags & RF_OP_JOINT;
}

/* Without `parts`, each worker's share is one. */
static rf_part_run parts_of(const rf_kernel_args *args, size_t worker)
{
    return rf_parts_of_worker(rf_sum_attrs_of(args).parts, (int64_t)worker,
                              (int64_t)args->n_workers);
}

size_t rf_count_terms(const rf_kernel_args *args)
{
    if (!is_joint(args))
        return rf_sum_form_of(args).has_weights ? args->n_in / 2 : args->n_in;
    size_t count = 0;
    for (size_t worker = 0; worker < args->n_workers; worker++)
        count += rf_part_run_count_subtrees(parts_of(args, worker));
    return count;
}

rf_term_walk rf_term_walk_begin(const rf_kernel_args *args)
{
    return (rf_term_walk){ .worker = -1, .args = args };
}

/* Sets the next term's place and worker, and gives the inputs that have it; NULL if there is none.
 */
static const rf_tensor *find_next(rf_term_walk *walk)
{
    const rf_kernel_args *args = walk->args;
    if (!is_joint(args)) {
        walk->place = (uint32_t)walk->next;
        return walk->next < rf_count_terms(args) ? args->in : NULL;
    }
    if (!walk->left.count) {
        if (walk->worker + 1 == (int)args->n_workers)
            return NULL;
        walk->left = parts_of(args, (size_t)++walk->worker);
        walk->next = 0;
    }
    walk->place = (uint32_t)walk->left.first;
    rf_part_run_take_subtree(&walk->left);
    return args->workers[walk->worker];
}

bool rf_term_walk_next(rf_term_walk *walk)
{
    const rf_tensor *in = find_next(walk);
    if (!in)
        return false;
    bool has_weight = rf_sum_form_of(walk->args).has_weights;
    const rf_tensor *x = &in[walk->next++ * (has_weight ? 2 : 1)];
    size_t skipped = walk->worker >= 0 && x->shape.rank ? (size_t)walk->args->first_element : 0;
    walk->data = skipped ? (const char *)x->data + skipped * rf_dtype_size(x->dtype) : x->data;
    if (x->shape.rank && !x->shape.dims[0])
        walk->data = NULL;
    walk->weight = has_weight ? x[1].data : NULL;
    return true;
}

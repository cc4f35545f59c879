#include "runtime/executor/subprogram.h"

#include <string.h>

#include "graph/function.h"

/* ---- Memory. A buffer that lies in an argument has that node as its owner. ---- */

static rf_buffer *buffer_of(const rf_program *program, rf_edge edge)
{
    return rf_program_locate(program, edge).buffer;
}

static bool is_in_argument(const rf_buffer *buffer)
{
    return buffer->owner && buffer->owner->def == &rf_op_argument;
}

static void move_to_argument(rf_buffer *buffer, const rf_node *argument)
{
    buffer->owner = argument;
    buffer->bytes = 0;
}

/* Whether the node's input 0 is a whole carried value, and nothing reads that afterwards. */
static bool can_run_in_place(const rf_subprogram *p, const rf_node *node)
{
    const rf_graph *f = p->program.graph;
    const rf_buffer *buffer = buffer_of(&p->program, node->in[0]);
    if (!is_in_argument(buffer) || (size_t)buffer->owner->id >= p->n_results ||
        rf_tensor_bytes(buffer->owner->out) != rf_tensor_bytes(node->out) ||
        !rf_shape_equal(rf_edge_tensor(node->in[0])->shape, node->out[0].shape))
        return false;
    for (size_t id = (size_t)node->id; id < f->nodes.count; id++)
        for (size_t i = id == (size_t)node->id; i < f->nodes.at[id]->n_in; i++)
            if (buffer_of(&p->program, f->nodes.at[id]->in[i]) == buffer)
                return false;
    return true;
}

static rf_status lay_out(rf_subprogram *p, bool carries)
{
    rf_program *program = &p->program;
    const rf_graph *f = program->graph;
    for (size_t id = 0; id < f->nodes.count; id++) {
        rf_node *node = f->nodes.at[id];
        if (node->def == &rf_op_argument)
            move_to_argument(program->locations[id][0].buffer, node);
        else if (node->def == &rf_op_result)
            program->locations[id][0].buffer->last = SIZE_MAX;
        else if (carries && rf_node_is(node, RF_OP_IN_PLACE) && can_run_in_place(p, node))
            move_to_argument(program->locations[id][0].buffer,
                             buffer_of(program, node->in[0])->owner);
    }
    program->arena_bytes[0][RF_SPACE_HOST] = 0;
    RF_TRY(rf_program_plan_memory(program));
    p->arena = rf_alloc_buffer(rf_program_host_bytes(program));
    return p->arena ? RF_OK : RF_ERR_MEMORY;
}

/* ---- Binding ---- */

static rf_status bind_tensor(rf_subprogram *p, rf_edge edge, rf_tensor *out)
{
    rf_location at = rf_program_locate(&p->program, edge);
    *out = *rf_edge_tensor(edge);
    if (!at.buffer) /* the result of a write, which nothing uses */
        return RF_OK;
    const rf_node *owner = at.buffer->owner;
    if (is_in_argument(at.buffer))
        return RF_PUSH(p->uses, (rf_argument_use){ out, (size_t)owner->id, at.offset })
                   ? RF_OK
                   : RF_ERR_MEMORY;
    out->data = (owner ? (char *)owner->out[0].data : p->arena + at.buffer->offset) + at.offset;
    return RF_OK;
}

static rf_status bind_instruction(rf_subprogram *p, rf_bound_instruction *bound)
{
    rf_node *node = (rf_node *)bound->instruction.node;
    rf_tensor *in = rf_pool_alloc(&p->program.pool, node->n_in + 2 * node->n_out, sizeof *in);
    if (!in)
        return RF_ERR_MEMORY;
    rf_tensor *out = in + node->n_in;
    for (size_t i = 0; i < node->n_in; i++)
        RF_TRY(bind_tensor(p, node->in[i], &in[i]));
    for (size_t i = 0; i < node->n_out; i++)
        RF_TRY(bind_tensor(p, (rf_edge){ node, (int)i }, &out[i]));
    bound->args = (rf_kernel_args){
        node->def, node->parsed, in, node->n_in, out, node->n_out, .precision = p->terms->precision,
    };
    bound->writes = rf_op_def_writes(node->def);
    bound->spare = rf_node_lacks_constants(node) ? out + node->n_out : NULL;
    return RF_OK;
}

static rf_status bind_results(rf_subprogram *p, bool carries)
{
    rf_pool *pool = &p->program.pool;
    p->results = rf_pool_alloc(pool, p->n_results, sizeof *p->results);
    p->staging = rf_pool_alloc(pool, p->n_results, sizeof *p->staging);
    if (!p->results || !p->staging)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < p->n_results; i++) {
        rf_edge edge = rf_function_result(p->program.graph, i);
        const rf_buffer *buffer = buffer_of(&p->program, edge);
        RF_TRY(bind_tensor(p, edge, &p->results[i]));
        size_t argument = is_in_argument(buffer) ? (size_t)buffer->owner->id : i;
        if (carries && argument != i && argument < p->n_results &&
            !(p->staging[i] = rf_pool_alloc(pool, rf_tensor_bytes(&p->results[i]), 1)))
            return RF_ERR_MEMORY;
    }
    return RF_OK;
}

rf_status rf_subprogram_create(const rf_graph *f, bool carries, const rf_call_terms *terms,
                               rf_subprogram *p)
{
    p->terms = terms;
    p->n_results = rf_function_n_results(f);
    RF_TRY(rf_program_create(f, &p->program));
    RF_TRY(lay_out(p, carries));
    size_t count = p->program.instructions.count, scratch_bytes = 0;
    p->instructions = rf_pool_alloc(&p->program.pool, count, sizeof *p->instructions);
    if (!p->instructions)
        return RF_ERR_MEMORY;
    for (size_t i = 0; i < count; i++) {
        rf_bound_instruction *bound = &p->instructions[i];
        bound->instruction = p->program.instructions.at[i];
        RF_TRY(bind_instruction(p, bound));
        scratch_bytes = RF_MAX(scratch_bytes, rf_bound_scratch_bytes(bound, terms->threads));
    }
    p->scratch = rf_alloc_buffer(scratch_bytes);
    for (size_t i = 0; i < count; i++)
        p->instructions[i].args.scratch = p->scratch;
    return p->scratch ? bind_results(p, carries) : RF_ERR_MEMORY;
}

void rf_subprogram_release(rf_subprogram *p)
{
    free(p->arena);
    free(p->scratch);
    free(p->uses.at);
    rf_program_release(&p->program);
}

/* ---- Running ---- */

void rf_subprogram_point_at(const rf_subprogram *p, const rf_tensor *carried, size_t n_carried,
                            const rf_tensor *others)
{
    for (size_t i = 0; i < p->uses.count; i++) {
        const rf_argument_use *use = &p->uses.at[i];
        const rf_tensor *argument = (use->argument < n_carried ? carried : others) + use->argument;
        use->tensor->data = (char *)argument->data + use->offset;
    }
}

/* A kernel trusts its shape rule to have checked the values of its CONST inputs. */
static rf_status check_constants(const rf_bound_instruction *bound)
{
    const rf_kernel_args *a = &bound->args;
    RF_TRY(a->def->infer(
        &(rf_infer_args){ a->def, a->attrs, a->in, a->n_in, bound->spare, a->n_out }));
    for (size_t i = 0; i < a->n_out; i++)
        if (!rf_shape_equal(bound->spare[i].shape, a->out[i].shape))
            return rf_error(RF_ERR_SHAPE, "output %zu would have shape %s, but %s was planned", i,
                            rf_shape_text(bound->spare[i].shape).text,
                            rf_shape_text(a->out[i].shape).text);
    return RF_OK;
}

rf_status rf_subprogram_run(const rf_subprogram *p, int threads)
{
    for (size_t i = 0; i < p->program.instructions.count; i++) {
        const rf_bound_instruction *bound = &p->instructions[i];
        if (bound->spare)
            RF_TRY(rf_bound_blame(check_constants(bound), bound->instruction.node));
        RF_TRY(rf_bound_run(bound, NULL, NULL, threads));
        if (p->terms->check_numerics)
            RF_TRY(rf_bound_check_finite(bound));
    }
    return RF_OK;
}

void rf_subprogram_give_results(const rf_subprogram *p, const rf_tensor *out)
{
    for (size_t i = 0; i < p->n_results; i++)
        if (p->staging[i])
            memcpy(p->staging[i], p->results[i].data, rf_tensor_bytes(&out[i]));
    for (size_t i = 0; i < p->n_results; i++) {
        const void *result = p->staging[i] ? p->staging[i] : p->results[i].data;
        if (!rf_tensor_bytes(&p->results[i])) /* it may be blank, and another branch's not */
            memset(out[i].data, 0, rf_tensor_bytes(&out[i]));
        else if (result != out[i].data)
            memcpy(out[i].data, result, rf_tensor_bytes(&out[i]));
    }
}

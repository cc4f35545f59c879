/* TensorFlow 1's while loops. Each is a frame of nodes, which values enter by Enter and leave by
 * Exit. A carried value also has a Merge of its Enter and its NextIteration, and a Switch on the
 * frame's LoopCond. The frame's nodes are added when its first Exit is, and are then closed: see
 * ops/flow/flow.h. */
#include <string.h>

#include "import/tensorflow/control/loops.h"

#define MOST_DEPTH 8

struct rf_frame {
    rf_frame *parent;
    int depth;
    bool is_closed;
    rf_status status; /* of closing it */
    const char *failure;
};

static bool has_op(const rf_file_node *node, const char *op)
{
    return strcmp(node->op, op) == 0;
}

/* ---- Which frame each node is in. An Enter or an Exit counts as outside its frame. ---- */

static rf_frame *frame_of_outputs(const rf_importer *im, const rf_file_node *node)
{
    const rf_import_entry *e = &im->of[node->id];
    return node->translation->lowering == RF_LOWER_ENTER ? e->inner : e->frame;
}

static rf_status note_frame(rf_importer *im, const rf_file_node *node, rf_map *by_name)
{
    rf_import_entry *e = &im->of[node->id];
    for (size_t i = 0; i < node->n_edges && !e->frame; i++)
        e->frame = frame_of_outputs(im, node->in[i].node);
    if (node->translation->lowering == RF_LOWER_EXIT && e->frame) {
        e->inner = e->frame;
        e->frame = e->inner->parent;
    }
    if (node->translation->lowering != RF_LOWER_ENTER)
        return RF_OK;
    const char *name = rf_file_node_frame_name(node);
    if ((e->inner = rf_map_get(by_name, name)))
        return RF_OK;
    if (!(e->inner = rf_pool_alloc(&im->pool, 1, sizeof *e->inner)))
        return RF_ERR_MEMORY;
    *e->inner = (rf_frame){ e->frame, .depth = e->frame ? e->frame->depth + 1 : 0 };
    return rf_map_put(by_name, name, e->inner);
}

rf_status rf_importer_find_frames(rf_importer *im)
{
    rf_map by_name = { 0 };
    rf_status status = RF_OK;
    for (size_t n = 0; n < im->file->n_nodes && status == RF_OK; n++)
        status = note_frame(im, im->file->order[n], &by_name);
    rf_map_release(&by_name, NULL);
    return status;
}

/* ---- Closing one ---- */

typedef struct {
    rf_pending_node *p; /* the first Exit */
    rf_importer *im;
    rf_frame *frame;
    const rf_file_node *condition;
    RF_VECTOR(const rf_file_node *) merges;
    rf_pending_loop loop; /* its values are by Merge */
    bool is_untaken;
} closer;

static rf_status refuse_shape(void)
{
    return rf_error(RF_ERR_UNSUPPORTED, "its loop is not built as tf.while_loop builds one");
}

/* The input of a Merge that comes from its Enter, or else from its NextIteration. */
static const rf_file_edge *merged(const rf_file_node *merge, bool from_enter)
{
    for (size_t i = 0; i < 2 && merge->n_in == 2 && has_op(merge, "Merge"); i++)
        if (merge->in[i].node->translation->lowering == RF_LOWER_ENTER &&
            has_op(merge->in[1 - i].node, "NextIteration"))
            return &merge->in[from_enter ? i : 1 - i];
    return NULL;
}

/* Says why, if the tensor has no value. */
static rf_status find_value(const closer *c, rf_file_edge edge, rf_edge *out)
{
    const rf_file_node *cause = c->im->of[edge.node->id].cause;
    if (cause) {
        char text[RF_MESSAGE_SIZE];
        const rf_import_entry *e = &c->im->of[cause->id];
        rf_obstacle_format(&(rf_obstacle){ cause->op, cause->name, 1, e->status, e->reason }, text,
                           sizeof text);
        return rf_error(e->status, "its loop needs %s", text);
    }
    rf_import_tensor tensor;
    RF_TRY(rf_importer_tensor(c->im, edge, &tensor));
    *out = tensor.edge;
    return tensor.edge.node && !tensor.is_handle ? RF_OK : refuse_shape();
}

static rf_status add_argument(closer *c, const rf_file_node *merge)
{
    rf_graph *g = c->im->g;
    rf_carried value = { 0 };
    RF_TRY(find_value(c, *merged(merge, true), &value.initial));
    const char *name = rf_pool_format(&c->p->pool, "%s%s", g->scope.names, merge->name);
    RF_TRY(name ? rf_while_add_argument(g, name, value.initial, &value.argument) : RF_ERR_MEMORY);
    if (!RF_PUSH(c->merges, merge) || !RF_PUSH(c->loop.carried, value))
        return RF_ERR_MEMORY;
    return rf_importer_alias(c->im, merge, 0, (rf_import_tensor){ .edge = value.argument });
}

static bool is_loop_switch(const closer *c, const rf_file_node *node)
{
    return has_op(node, "Switch") && node->n_edges == 2 && node->n_in == 2 &&
           node->in[1].node == c->condition && merged(node->in[0].node, true);
}

/* A Merge, its Switch and the Identity after that all stand for the argument. Constants wait for
 * one of them only so as to be in the frame, and closing drops such edges. */
static rf_status add_arguments(closer *c)
{
    for (size_t n = 0; n < c->im->file->n_nodes; n++) {
        const rf_file_node *node = c->im->file->order[n];
        const rf_import_entry *e = &c->im->of[node->id];
        if (e->frame != c->frame || e->state != RF_IMPORT_WANTED)
            continue;
        bool follows_switch = has_op(node, "Identity") && node->n_edges == 1 &&
                              node->in[0].index == 1 && is_loop_switch(c, node->in[0].node);
        rf_import_tensor argument = { 0 };
        if (has_op(node, "LoopCond") && node != c->condition)
            return refuse_shape();
        if (merged(node, true))
            RF_TRY(add_argument(c, node));
        if (!follows_switch && !is_loop_switch(c, node))
            continue;
        RF_TRY(find_value(c, node->in[0], &argument.edge));
        RF_TRY(rf_importer_alias(c->im, node, follows_switch ? 0 : 1, argument));
    }
    return RF_OK;
}

static rf_status set_exit(const closer *c, const rf_file_node *exit, rf_node *loop)
{
    const rf_file_node *from = exit->n_in == 1 && !exit->in[0].index ? exit->in[0].node : NULL;
    for (size_t i = 0; from && is_loop_switch(c, from) && i < c->merges.count; i++) {
        if (c->merges.at[i] != from->in[0].node)
            continue;
        RF_TRY(rf_importer_alias(c->im, exit, 0,
                                 (rf_import_tensor){ .edge = c->loop.carried.at[i].last }));
        c->im->of[exit->id].node = loop;
    }
    return RF_OK;
}

static rf_status add_body(closer *c)
{
    RF_TRY(add_arguments(c));
    RF_TRY(c->im->add_frame(c->im, c->frame));
    RF_TRY(find_value(c, (rf_file_edge){ (rf_file_node *)c->condition, 0 }, &c->loop.condition));
    for (size_t i = 0; i < c->merges.count; i++)
        RF_TRY(find_value(c, *merged(c->merges.at[i], false), &c->loop.carried.at[i].next));
    return RF_OK;
}

static rf_status close_frame(closer *c)
{
    rf_importer *im = c->im;
    const rf_file_node *exit = c->p->from, *last = exit->n_in == 1 ? exit->in[0].node : NULL;
    c->condition = last && last->n_in == 2 ? last->in[1].node : NULL;
    if (!c->condition || !has_op(c->condition, "LoopCond"))
        return refuse_shape();
    if (c->frame->depth + im->depth >= MOST_DEPTH)
        return rf_error(RF_ERR_UNSUPPORTED, "loops and branches nest over %d deep", MOST_DEPTH);
    for (size_t id = 0; id < im->file->n_nodes; id++)
        c->is_untaken |= im->of[id].inner == c->frame && im->of[id].state == RF_IMPORT_UNTAKEN;
    if (c->is_untaken)
        return RF_OK;

    const char *name =
        rf_pool_format(&c->p->pool, "%s%s/loop", im->g->scope.names, c->condition->name);
    rf_status status = rf_pending_open_loop(c->p, name, &c->loop);
    rf_node *loop;
    RF_TRY(rf_pending_close_loop(c->p, &c->loop, status == RF_OK ? add_body(c) : status, &loop));
    for (const rf_file_node *node = im->file->nodes; node < im->file->nodes + im->file->n_nodes;
         node++)
        if (im->of[node->id].inner == c->frame && im->of[node->id].state == RF_IMPORT_WANTED &&
            node->translation->lowering == RF_LOWER_EXIT)
            RF_TRY(set_exit(c, node, loop));
    return RF_OK;
}

rf_status rf_lower_exit(rf_pending_node *p)
{
    closer c = { p, p->im, .frame = p->entry->inner };
    if (!c.frame)
        return refuse_shape();
    if (c.frame->is_closed)
        return c.frame->failure ? rf_error(c.frame->status, "%s", c.frame->failure)
                                : refuse_shape();
    rf_status status = close_frame(&c);
    free(c.merges.at);
    free(c.loop.carried.at);
    c.frame->is_closed = !c.is_untaken;
    c.frame->status = status;
    if (status != RF_OK)
        c.frame->failure = rf_pool_format(&p->im->pool, "%s", rf_error_message());
    if (c.is_untaken)
        p->entry->state = RF_IMPORT_UNTAKEN;
    return status == RF_OK && p->entry->state == RF_IMPORT_WANTED ? refuse_shape() : status;
}

/* The order in which a file's nodes are added, which is the order in which they use their
 * variables.
 *
 * TensorFlow orders nodes by their edges alone, and a read that waits for nothing is over long
 * before an update has its gradient. So we put every write as late as the edges allow: a node sees
 * a new value only if it depends on some write. Apart from that, the file's order holds. A file of
 * our own keeps its order altogether. */
#include <string.h>

#include "import/tensorflow/files/functions.h"
#include "import/tensorflow/importer.h"

#define CYCLE_NODES_SHOWN 8

typedef struct {
    size_t waiting;             /* for so many of its inputs */
    size_t first_user, n_users; /* in `users` */
    bool visited;
    struct loop *loop;       /* that it enters or leaves */
    rf_file_node *next_held; /* of an Exit */
} facts;

/* A loop is added as a whole, so its Exits are held back until all its Enters have come. */
typedef struct loop {
    size_t enters_left;
    rf_file_node *held;
    bool writes;
} loop;

typedef struct {
    rf_graph_file *file;
    facts *of;
    rf_file_node **users;
    size_t *ready, n_ready; /* a heap of keys, with the least at the top */
    size_t n_held;
} sorter;

/* All edges count but those that close a while loop. */
static bool counts(rf_file_edge edge)
{
    return strcmp(edge.node->op, "NextIteration") != 0 &&
           strcmp(edge.node->op, "RefNextIteration") != 0;
}

static bool calls_write(const rf_graph_file *root, const RfPb__NodeDef *node, int depth);

static bool function_writes(const rf_graph_file *root, const char *name, int depth)
{
    rf_library_entry *f = name ? rf_map_get(&root->functions, name) : NULL;
    if (!f || f->is_searched || depth == RF_MAX_CALL_DEPTH)
        return f && f->writes;
    f->is_searched = true;
    for (size_t i = 0; !f->writes && i < f->def->n_node_def; i++) {
        const RfPb__NodeDef *node = f->def->node_def[i];
        const rf_translation *how;
        const rf_op_def *def = rf_translate(node->op, &how);
        f->writes = (def && rf_op_def_writes(def)) || calls_write(root, node, depth + 1);
    }
    return f->writes;
}

static bool calls_write(const rf_graph_file *root, const RfPb__NodeDef *node, int depth)
{
    bool writes = function_writes(root, node->op, depth);
    for (size_t i = 0; i < node->n_attr; i++) {
        const RfPb__AttrValue *value = node->attr[i]->value;
        if (value && value->value_case == RF_PB__ATTR_VALUE__VALUE_FUNC)
            writes |= function_writes(root, value->func->name, depth);
        else if (value && value->value_case == RF_PB__ATTR_VALUE__VALUE_LIST)
            for (size_t j = 0; j < value->list->n_func; j++)
                writes |= function_writes(root, value->list->func[j]->name, depth);
    }
    return writes;
}

enum turn {
    FIRST,       /* variables, so that nodes can be colocated with them */
    READS,       /* and all else that writes nothing */
    BODY_WRITES, /* an If or a loop that writes may also read, so it goes between */
    WRITES,
};

static enum turn turn_of(const sorter *s, const rf_file_node *node)
{
    if (s->file->graph->in_build_order || rf_file_node_is_variable(node))
        return FIRST;
    if (node->def && rf_op_def_writes(node->def))
        return WRITES;
    const loop *left = node->translation->lowering == RF_LOWER_EXIT ? s->of[node->id].loop : NULL;
    return (left && left->writes) || calls_write(s->file->root, node->message, 0) ? BODY_WRITES
                                                                                  : READS;
}

static void push(sorter *s, const rf_file_node *node)
{
    size_t key = turn_of(s, node) * s->file->n_nodes + node->id, at = s->n_ready++;
    for (; at && s->ready[(at - 1) / 2] > key; at = (at - 1) / 2)
        s->ready[at] = s->ready[(at - 1) / 2];
    s->ready[at] = key;
}

static rf_file_node *pop(sorter *s)
{
    size_t top = s->ready[0], last = s->ready[--s->n_ready], at = 0;
    for (size_t child; (child = 2 * at + 1) < s->n_ready; at = child) {
        child += child + 1 < s->n_ready && s->ready[child + 1] < s->ready[child];
        if (last < s->ready[child])
            break;
        s->ready[at] = s->ready[child];
    }
    s->ready[at] = last;
    return &s->file->nodes[top % s->file->n_nodes];
}

static rf_status find_users(sorter *s, rf_pool *pool)
{
    rf_file_node *nodes = s->file->nodes, *end = nodes + s->file->n_nodes;
    size_t total = 0;
    for (const rf_file_node *node = nodes; node < end; node++)
        for (size_t i = 0; i < node->n_edges; i++)
            s->of[node->in[i].node->id].n_users++;
    for (facts *f = s->of; f < s->of + s->file->n_nodes; f++) {
        f->first_user = total;
        total += f->n_users;
        f->n_users = 0;
    }
    s->users = rf_pool_alloc(pool, total, sizeof(rf_file_node *));
    if (!s->users)
        return RF_ERR_MEMORY;
    for (rf_file_node *node = nodes; node < end; node++) {
        for (size_t i = 0; i < node->n_edges; i++) {
            if (!counts(node->in[i]))
                continue;
            facts *input = &s->of[node->in[i].node->id];
            s->users[input->first_user + input->n_users++] = node;
            s->of[node->id].waiting++;
        }
    }
    return RF_OK;
}

/* An Exit's Enter is by way of a Switch and a Merge. */
static const rf_file_node *enter_of(const rf_file_node *node)
{
    if (node->translation->lowering != RF_LOWER_EXIT)
        return node->translation->lowering == RF_LOWER_ENTER ? node : NULL;
    for (int i = 0; i < 2 && node->n_in; i++)
        node = node->in[0].node;
    for (size_t i = 0; i < node->n_in; i++)
        if (node->in[i].node->translation->lowering == RF_LOWER_ENTER)
            return node->in[i].node;
    return NULL;
}

static rf_status note_loop(sorter *s, rf_pool *pool, rf_map *by_name, const rf_file_node *node)
{
    const rf_file_node *enter = enter_of(node);
    if (!enter)
        return RF_OK;
    loop *l = rf_map_get(by_name, rf_file_node_frame_name(enter));
    if (!l && !(l = rf_pool_alloc(pool, 1, sizeof *l)))
        return RF_ERR_MEMORY;
    l->enters_left += node == enter;
    s->of[node->id].loop = l;
    return rf_map_put(by_name, rf_file_node_frame_name(enter), l);
}

/* Marks the loops that a write's variable has entered on its way. */
static void note_write(const sorter *s, const rf_file_node *write)
{
    const rf_file_node *node = write;
    for (int i = 0; i < RF_MAX_CALL_DEPTH && node->n_in; i++) {
        node = node->in[0].node;
        if (node->translation->lowering == RF_LOWER_ENTER)
            s->of[node->id].loop->writes = true;
    }
}

static rf_status find_loops(sorter *s, rf_pool *pool)
{
    rf_map by_name = { 0 };
    rf_status status = RF_OK;
    for (size_t id = 0; id < s->file->n_nodes && status == RF_OK; id++)
        status = note_loop(s, pool, &by_name, &s->file->nodes[id]);
    rf_map_release(&by_name, NULL);
    for (size_t id = 0; id < s->file->n_nodes && status == RF_OK; id++)
        if (s->file->nodes[id].def && rf_op_def_writes(s->file->nodes[id].def))
            note_write(s, &s->file->nodes[id]);
    return status;
}

/* Returns whether the node, whose inputs have all come, must wait for its loop's Enters. */
static bool hold_back(sorter *s, rf_file_node *node)
{
    loop *l = s->of[node->id].loop;
    if (!l || !l->enters_left)
        return false;
    if (node->translation->lowering == RF_LOWER_EXIT) {
        s->of[node->id].next_held = l->held;
        l->held = node;
        s->n_held++;
        return true;
    }
    for (l->enters_left--; !l->enters_left && l->held; l->held = s->of[l->held->id].next_held) {
        push(s, l->held);
        s->n_held--;
    }
    return false;
}

static const rf_file_node *unsorted_input(const sorter *s, const rf_file_node *node)
{
    const rf_file_edge *edge = node->in;
    while (!counts(*edge) || !s->of[edge->node->id].waiting)
        edge++;
    return edge->node;
}

/* Each node that is left waits for another, so following them leads into a cycle. */
static rf_status refuse_cycle(const sorter *s)
{
    const rf_file_node *first = s->file->nodes;
    while (!s->of[first->id].waiting)
        first++;
    for (; !s->of[first->id].visited; first = unsorted_input(s, first))
        s->of[first->id].visited = true;

    char list[RF_MESSAGE_SIZE];
    size_t used = 0;
    const rf_file_node *node = first;
    for (int shown = 0; shown < CYCLE_NODES_SHOWN && (!shown || node != first); shown++) {
        used += (size_t)sprintf(list + used, "\"%.80s\" needs ", node->name);
        node = unsorted_input(s, node);
    }
    return rf_error(RF_ERR_FORMAT, "the graph has a cycle: %s%s\"%s\"", list,
                    node == first ? "" : "... ", first->name);
}

static rf_status sort(rf_graph_file *file, rf_pool *pool)
{
    sorter s = {
        .file = file,
        .of = rf_pool_alloc(pool, file->n_nodes, sizeof(facts)),
        .ready = rf_pool_alloc(pool, file->n_nodes, sizeof(size_t)),
    };
    file->order = rf_pool_alloc(&file->pool, file->n_nodes, sizeof(rf_file_node *));
    if (!s.of || !s.ready || !file->order)
        return RF_ERR_MEMORY;
    RF_TRY(find_users(&s, pool));
    RF_TRY(find_loops(&s, pool));
    for (size_t id = 0; id < file->n_nodes; id++)
        if (!s.of[id].waiting)
            push(&s, &file->nodes[id]);

    size_t count = 0;
    while (s.n_ready) {
        rf_file_node *node = pop(&s);
        if (hold_back(&s, node))
            continue;
        file->order[count++] = node;
        if (node->follows_write && node->translation->lowering == RF_LOWER_GRADIENTS)
            file->root->has_late_gradients = true;
        const facts *f = &s.of[node->id];
        bool has_written = node->follows_write || turn_of(&s, node) >= BODY_WRITES;
        for (size_t i = f->first_user; i < f->first_user + f->n_users; i++) {
            s.users[i]->follows_write |= has_written;
            if (--s.of[s.users[i]->id].waiting == 0)
                push(&s, s.users[i]);
        }
    }
    if (s.n_held)
        return rf_error(RF_ERR_FORMAT, "the graph has a cycle: a while loop needs its own result");
    return count == file->n_nodes ? RF_OK : refuse_cycle(&s);
}

rf_status rf_graph_file_sort(rf_graph_file *file)
{
    rf_pool pool = { 0 };
    rf_status status = sort(file, &pool);
    rf_pool_release(&pool);
    return status;
}

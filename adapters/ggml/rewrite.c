#include "rewrite.h"

void *fail_for_memory(rewrite *r)
{
    if (r->status == GGML_STATUS_SUCCESS)
        SAY("there is not enough memory to run this graph\n");
    r->status = GGML_STATUS_ALLOC_FAILED;
    return NULL;
}

void *reserve(rewrite *r, memory *m, size_t bytes)
{
    if (bytes <= m->bytes)
        return m->data;
    free(m->data);
    r->moved |= m->data != NULL;
    bytes = GGML_PAD(bytes, 64);
    m->data = aligned_alloc(64, bytes);
    m->bytes = m->data ? bytes : 0;
    return m->data ? m->data : fail_for_memory(r);
}

node *new_node(rewrite *r, const node *like)
{
    made_node *made = malloc(sizeof *made);
    if (!made)
        return fail_for_memory(r);
    *made = (made_node){*like, .next = r->made};
    r->made = made;
    return &made->node;
}

void add_node(rewrite *r, node *n)
{
    r->open = NULL;
    r->open_work = 0;
    if (n)
        ((node **)r->order.data)[r->count++] = n;
}

void add_custom(rewrite *r, ggml_custom_op_t function, void *argument)
{
    const struct ggml_custom_op_params parameters = {function, GGML_N_TASKS_MAX, argument};
    node custom = {.op = GGML_OP_CUSTOM, .ne = {1, 1, 1, 1}, .flags = GGML_TENSOR_FLAG_COMPUTE};
    memcpy(custom.op_params, &parameters, sizeof parameters);
    add_node(r, new_node(r, &custom));
}

static void work(node *unused, int thread, int threads, void *program)
{
    (void)unused, (void)threads;
    tk_program_work(program, thread);
}

const char *add_call(rewrite *r, const char *op, const void *args)
{
    const tk_options options = {sizeof options, .threads = MIN(r->threads, TK_MAX_THREADS)};
    tk_program *program = r->open ? r->open : tk_program_new();
    const tk_status status =
        program ? tk_program_add(program, tk_operator_named(op), args, &options, &r->error)
                : TK_ERROR_MEMORY;
    if (status == TK_ERROR_MEMORY)
        fail_for_memory(r);
    if (!r->open && status == TK_OK)
        add_custom(r, work, program);
    if (status != TK_OK || r->status != GGML_STATUS_SUCCESS) {
        if (program != r->open)
            tk_program_free(program);
        return r->error.message;
    }
    if (!r->open)
        r->open = r->made->program = program;
    r->workspace_bytes = MAX(r->workspace_bytes, tk_program_workspace(program));
    return NULL;
}

const char *insist(rewrite *r, const char *why_not)
{
    if (why_not && r->status == GGML_STATUS_SUCCESS) {
        SAY("%s\n", why_not);
        r->status = GGML_STATUS_FAILED;
    }
    return why_not;
}

static bool is_computed(const node *n)
{
    return !ggml_op_is_empty(n->op) && n->flags & GGML_TENSOR_FLAG_COMPUTE && !ggml_is_empty(n);
}

int next_computed(const rewrite *r, int index)
{
    int next = index + 1;
    while (next < r->graph->n_nodes && !is_computed(r->graph->nodes[next]))
        next++;
    return next;
}

/* A graph with no uid is a piece that an evaluation callback has cut out. */
int find_readings(const rewrite *r, int index, reading readings[MAX_READINGS])
{
    const struct ggml_cgraph *g = r->graph;
    const node *owner = g->nodes[index];
    int count = 0, left = 0;
    for (int at = index; g->uid && at < g->n_nodes; at++) {
        const node *n = g->nodes[at];
        if (owner_of(n) == owner) {
            if (n->flags & GGML_TENSOR_FLAG_OUTPUT)
                return 0;
            left += ggml_node_get_use_count(g, at);
        }
        for (int i = 0; i < GGML_MAX_SRC; i++) {
            if (!n->src[i] || owner_of(n->src[i]) != owner)
                continue;
            left--;
            if (is_computed(n) && count == MAX_READINGS)
                return 0;
            if (is_computed(n))
                readings[count++] = (reading){at, n->src[i]};
        }
        if (left == 0)
            return count;
    }
    return 0;
}

int next_reader(const rewrite *r, int index, enum ggml_op op, bool only)
{
    const struct ggml_cgraph *g = r->graph;
    const int next = next_computed(r, index);
    if (next == g->n_nodes || g->nodes[next]->op != op)
        return 0;
    const node *n = g->nodes[index], *reader = g->nodes[next];
    const bool reads = reader->src[0] == n || reader->src[1] == n;
    for (int i = 0; i < GGML_MAX_SRC; i++)
        if (lies_in_packed(reader->src[i]))
            return 0;
    return reads && ggml_are_same_shape(n, reader) && (!only || ggml_node_has_n_uses(g, index, 1))
               ? next
               : 0;
}

/* ggml gets a twin of the node, which reads copies of any packed weights. */
static void leave_to_ggml(rewrite *r, node *n)
{
    if (lies_in_packed(n)) {
        SAY("the graph changes the weights %s, which are packed; run it with --no-repack\n",
            n->name);
        r->status = GGML_STATUS_FAILED;
        return;
    }
    node *twin = NULL;
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        if (!lies_in_packed(n->src[i]))
            continue;
        twin = twin ? twin : new_node(r, n);
        if (!twin || !(twin->src[i] = new_node(r, n->src[i])) ||
            !(twin->src[i]->data = unpacked_data(n->src[i]))) {
            fail_for_memory(r);
            return;
        }
    }
    add_node(r, twin ? twin : n);
}

static const char *take(rewrite *r, node *n)
{
    static taker *const takers[GGML_OP_COUNT] = {
        [GGML_OP_MUL_MAT] = take_product,
        [GGML_OP_MUL_MAT_ID] = take_experts,
        [GGML_OP_GET_ROWS] = take_rows,
        [GGML_OP_ADD] = take_sum,
        [GGML_OP_RMS_NORM] = take_norm,
        [GGML_OP_NORM] = take_norm,
        [GGML_OP_GLU] = take_gate,
        [GGML_OP_UNARY] = take_activation,
        [GGML_OP_ROPE] = take_rope,
        [GGML_OP_FLASH_ATTN_EXT] = take_attention,
        [GGML_OP_SET_ROWS] = take_cache_write,
        [GGML_OP_GATED_DELTA_NET] = take_delta_rule,
        [GGML_OP_CONCAT] = take_window,
        [GGML_OP_SSM_CONV] = take_convolution,
    };
    if (r->takes_nothing)
        return "the host asked for its reference";
    const bool takes_weights = suits_packed_weights(n);
    for (int i = takes_weights; i < GGML_MAX_SRC; i++)
        if (lies_in_packed(n->src[i]) || lies_in_packed(n))
            return "it reads packed weights in a way of its own, and so a copy of them";
    if (n->op >= GGML_OP_COUNT || !takers[n->op])
        return "tilekey has no such operator";
    return n->op == GGML_OP_GET_ROWS && take_states(r, n) ? NULL : takers[n->op](r, n);
}

static void clear(rewrite *r)
{
    for (made_node *next; r->made; r->made = next) {
        next = r->made->next;
        tk_program_free(r->made->program);
        free(r->made);
    }
    r->count = r->angle_count = r->mask_count = 0;
    r->workspace_bytes = 0;
    r->placed = NULL;
    r->moved = false;
    r->status = GGML_STATUS_SUCCESS;
    add_node(r, NULL);
    for (int i = 0; i < MAX_CODES; i++)
        r->codes[i] = (codes){r->codes[i].memory};
    report_start(&r->report);
}

static void rewrite_once(rewrite *r)
{
    enum { MOST_FOR_A_NODE = 4 };
    const struct ggml_cgraph *g = r->graph;
    clear(r);
    reserve(r, &r->order, MOST_FOR_A_NODE * sizeof(node *) * ((size_t)g->n_nodes + 1));
    r->moved = false;
    for (int i = 0; i < g->n_nodes && r->status == GGML_STATUS_SUCCESS; i++) {
        if (!is_computed(g->nodes[i]))
            continue;
        r->at = i;
        const char *why_not = take(r, g->nodes[i]);
        if (why_not)
            leave_to_ggml(r, g->nodes[i]);
        for (int j = i; j <= r->at; j++)
            if (is_computed(g->nodes[j]))
                report_node(&r->report, g->nodes[j], why_not);
        i = r->at;
    }
}

/* Programs hold the form of each mask, but read its lists when they run. */
static bool still_holds(rewrite *r)
{
    for (mask *m = r->masks; m < r->masks + r->mask_count; m++) {
        const mask_form planned = m->form;
        if (!read_mask(m) || memcmp(&planned, &m->form, sizeof planned) != 0)
            return false;
    }
    return true;
}

/* In the order in which they run, which is then that of the table. */
static void watch_programs(rewrite *r)
{
    name_products(&r->profiling, r->graph);
    for (int i = 0; i < r->count; i++) {
        const node *n = ((node **)r->order.data)[i];
        struct ggml_custom_op_params custom;
        memcpy(&custom, n->op_params, sizeof custom);
        if (n->op == GGML_OP_CUSTOM && custom.fun == work &&
            tk_profile_watch(r->profiling.profile, custom.userdata, NULL) != TK_OK)
            fail_for_memory(r);
    }
}

enum ggml_status rewrite_graph(rewrite *r, const struct ggml_cgraph *graph, int threads)
{
    if (graph->uid && graph->uid == r->uid && threads == r->threads &&
        r->status == GGML_STATUS_SUCCESS && still_holds(r))
        return r->status;
    r->graph = graph;
    r->uid = graph->uid;
    r->threads = threads;
    do
        rewrite_once(r);
    while (r->moved && r->status == GGML_STATUS_SUCCESS);
    reserve(r, &r->workspace, r->workspace_bytes);
    report_finish(&r->report);
    if (r->profiling.profile && r->status == GGML_STATUS_SUCCESS)
        watch_programs(r);
    return r->status;
}

void free_rewrite(rewrite *r)
{
    clear(r);
    for (int i = 0; i < MAX_CODES; i++)
        free(r->codes[i].memory.data);
    for (int i = 0; i < MAX_ANGLES; i++)
        free(r->angles[i].memory.data);
    for (int i = 0; i < MAX_MASKS; i++)
        free_mask(&r->masks[i]);
    profiling_finish(&r->profiling);
    free(r->order.data);
    free(r->experts.data);
    free(r->workspace.data);
}

/* Rotations. ggml turns the pair (1, 0) once for each graph, which gives its own cosines and sines
 * under any kind of scaling. */
#include "rewrite.h"

enum { WIDTH = 1, MODE = 2, OFFSET = 15 }; /* among the node's parameters */

static bool turns_alike(const node *a, const node *b)
{
    return a->src[1] == b->src[1] && a->src[2] == b->src[2] &&
           memcmp(a->op_params, b->op_params, sizeof a->op_params) == 0;
}

/* A row of cosines and then sines for each token; a row of pairs to turn; and 0, 1, 2 and so on. */
static float *make_angles(rewrite *r, angles *a, const node *n)
{
    const int64_t width = n->op_params[WIDTH], tokens = n->ne[2];
    const size_t row = (size_t)width * sizeof(float);
    float *table = reserve(r, &a->memory, (row + sizeof(int32_t)) * (size_t)(tokens + 1));
    if (!table)
        return NULL;
    float *pairs = table + tokens * width;
    for (int64_t c = 0; c < width; c++)
        pairs[c] = c < width / 2 ? 1 : 0;
    for (int32_t i = 0; i < tokens; i++)
        ((int32_t *)(pairs + width))[i] = i;

    node turned = {.ne = {width, 1, tokens, 1}, .nb = {sizeof(float), row}, .data = pairs};
    turned.src[0] = new_node(r, &turned);
    turned.src[1] = n->src[1];
    turned.src[2] = n->src[2];
    turned.op = GGML_OP_ROPE;
    turned.flags = GGML_TENSOR_FLAG_COMPUTE;
    turned.data = table;
    turned.nb[2] = row;
    turned.nb[3] = row * (size_t)tokens;
    memcpy(turned.op_params, n->op_params, sizeof n->op_params);
    if (n->op_params[MODE] == GGML_ROPE_TYPE_NORMAL)
        turned.op_params[MODE] = GGML_ROPE_TYPE_NEOX;
    add_node(r, new_node(r, &turned));
    a->like = n;
    return table;
}

const char *take_rope(rewrite *r, node *n)
{
    const int mode = n->op_params[MODE];
    if (!is_known(n, 3, OFFSET + 1))
        return UNKNOWN;
    if (n->op_params[OFFSET] || (mode != GGML_ROPE_TYPE_NORMAL && mode != GGML_ROPE_TYPE_NEOX &&
                                 mode != GGML_ROPE_TYPE_MROPE && mode != GGML_ROPE_TYPE_IMROPE))
        return "tilekey does not pair channels in that way";
    if (n->type != GGML_TYPE_F32 || n->ne[3] != 1 || n->ne[2] > INT32_MAX ||
        n->op_params[WIDTH] <= 0)
        return "it is not one batch of f32";
    angles *a = r->angles;
    while (a < r->angles + r->angle_count && !turns_alike(a->like, n))
        a++;
    if (a == r->angles + MAX_ANGLES)
        return "the graph has too many kinds of rotation";
    if (a == r->angles + r->angle_count && !make_angles(r, &r->angles[r->angle_count++], n))
        return NULL;

    const int64_t width = n->op_params[WIDTH], tokens = n->ne[2];
    float *table = a->memory.data;
    const tk_tensor x = view_of(n->src[0], 3), out = view_of(n, 3),
                    cos = tk_tensor_of(table, TK_F32, 2, LIST(tokens, width / 2), LIST(width, 1)),
                    sin = tk_tensor_of(table + width / 2, TK_F32, 2, cos.shape, cos.strides),
                    positions = tk_vector(table + (tokens + 1) * width, TK_INT32, tokens);
    return CALL(r, rope, &x, &cos, &sin, &positions, &out, mode == GGML_ROPE_TYPE_NORMAL);
}

/* rope's driver. */
#include "kernels/rope/rope_stages.h"
#include "kernels/shared/index.h"
#include "kernels/shared/strided_copy.h"
#include "kernels/simd/fence.h"

/* One head, a piece at a time, through contiguous copies. */
static void turn_strided(const call *c, const turning *head)
{
    enum { PIECE = COPY_TILE_BYTES / 8 };
    const rope_tiling *t = tiling_of(c);
    const int64_t size = dtype_bytes(t->tensors[TK_ROPE_X].dtype);
    const int64_t from = t->tensors[TK_ROPE_X].stride[2], to = t->tensors[TK_ROPE_OUT].stride[2];
    const int64_t cos_stride = t->tensors[TK_ROPE_COS].stride[1],
                  sin_stride = t->tensors[TK_ROPE_SIN].stride[1];
    copy_tile values, cosines, sines;
    for (int64_t at = 0; at < t->pairs; at += PIECE) {
        const int64_t n = min64(PIECE, t->pairs - at), first = t->interleaved ? 2 * at : at;
        const int64_t halves[] = {first, first + (t->interleaved ? n : t->pairs)};
        for (int i = 0; i < 2; i++)
            tk_copy_strided(values.bytes + i * n * size, size, head->x + halves[i] * from, from,
                            size, n);
        ((const rope_stages *)stages_of(c))
            ->turn(&(const turning){
                values.bytes, values.bytes,
                copy_in(&cosines, (const char *)head->cos + at * cos_stride, cos_stride, 4, n),
                copy_in(&sines, (const char *)head->sin + at * sin_stride, sin_stride, 4, n), n,
                1});
        for (int i = 0; i < 2; i++)
            tk_copy_strided(head->out + halves[i] * to, to, values.bytes + i * n * size, size, size,
                            n);
    }
}

static void run(const call *c, const task *k)
{
    const rope_tiling *t = tiling_of(c);
    const operand *of = t->tensors, *x = &of[TK_ROPE_X], *out = &of[TK_ROPE_OUT];
    const bool in_place = c->buffers[TK_ROPE_X] == c->buffers[TK_ROPE_OUT];
    const int64_t turned = 2 * t->pairs, copied = in_place ? 0 : t->channels - turned;
    const range tokens = units_of(c, k);
    for (int64_t token = tokens.first; token < tokens.end && t->heads * t->channels > 0; token++) {
        const int64_t position =
            index_at(c->buffers[TK_ROPE_POSITIONS], &of[TK_ROPE_POSITIONS], token, 0);
        turning heads = {
            c->buffers[TK_ROPE_X] + token * x->stride[0],
            c->buffers[TK_ROPE_OUT] + token * out->stride[0],
            (const float *)(c->buffers[TK_ROPE_COS] + position * of[TK_ROPE_COS].stride[0]),
            (const float *)(c->buffers[TK_ROPE_SIN] + position * of[TK_ROPE_SIN].stride[0]),
            t->pairs,
            t->heads,
            x->stride[1],
            out->stride[1],
            t->streaming && !in_place};
        if (t->contiguous)
            ((const rope_stages *)stages_of(c))->turn(&heads);
        for (int64_t head = 0; head < t->heads && (copied > 0 || !t->contiguous);
             head++, heads.x += heads.x_stride, heads.out += heads.out_stride) {
            if (!t->contiguous)
                turn_strided(c, &heads);
            tk_copy_strided(heads.out + turned * out->stride[2], out->stride[2],
                            heads.x + turned * x->stride[2], x->stride[2], dtype_bytes(x->dtype),
                            copied);
        }
    }
    if (t->streaming)
        stream_fence();
}

static tk_status check(call *c, tk_error *error)
{
    const rope_tiling *t = tiling_of(c);
    return tk_check_index_matrix(c->buffers[TK_ROPE_POSITIONS], &t->tensors[TK_ROPE_POSITIONS],
                                 "positions", t->tokens, 1, t->positions, "rows of cos and sin",
                                 error);
}

const driver tk_rope_driver = {.check = check, .run = run};

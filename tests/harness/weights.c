#include "tests/harness/weights.h"

#include <string.h>

#include "tests/harness/cmocka.h"
#include "tests/harness/random.h"
#include "tests/reference/packed.h"

int64_t depth_unit(tk_layout format, int64_t group_size)
{
    return group_size ? group_size : tk_layout_about(format)->block_length;
}

tk_packing packing_of(tk_layout format, int64_t n, int64_t k, int64_t group_size)
{
    return (tk_packing){format, 0, tk_integer(n), tk_integer(k),
                        group_size ? tk_integer(group_size) : (tk_scalar){0}};
}

tk_packing random_packing(tk_layout format, int64_t most_n, int64_t most_k)
{
    const int64_t group_size =
        tk_layout_about(format)->has_group_size ? ONE_OF(32, 64, 96, 128, 320) : 0;
    const int64_t unit = depth_unit(format, group_size), n = random_length(most_n);
    return packing_of(format, n, unit * random_length((most_k + unit - 1) / unit), group_size);
}

tk_tensor *add_weights(example *e, const tk_packing *packing, int64_t experts)
{
    int64_t shape[2] = {experts};
    assert_int_equal(tk_packed_bytes(packing, &shape[1], NULL), TK_OK);
    const layout wanted = e->layout;
    e->layout = wanted == CONTIGUOUS ? CONTIGUOUS : ANY_ROWS;
    tk_tensor *w = example_add(e, "w", TK_UINT8, experts < 0 ? 1 : 2, shape + (experts < 0));
    e->layout = wanted;
    tame_weights(w, packing);
    return w;
}

static void tame(tk_tensor entry)
{
    if (one_in(3000))
        return;
    if (entry.dtype == TK_UINT8)
        set_bits(&entry, 0, (uint64_t)random_between(115, 125));
    else
        set_number(&entry, 0, random_normal() / 64);
}

static void tame_output(const packed *w, int64_t n)
{
    const tk_dtype dtype = packed_dtype(w->layout);
    if (w->layout == TK_LAYOUT_INT8) {
        int64_t sum = 0;
        for (int64_t k = 0; k < w->k; k++)
            sum += packed_integer(w, n, k);
        const tk_tensor entry = packed_header(w, n, 0, 4, TK_INT32);
        set_bits(&entry, 0, (uint64_t)sum);
        tame(packed_header(w, n, 0, 0, dtype));
        return;
    }
    for (int64_t k = 0; k < w->k; k += depth_unit(w->layout, w->group_size)) {
        tame(packed_holds_floats(w->layout) ? packed_float(w, n, k)
                                            : packed_header(w, n, k, 0, dtype));
        if (packed_has_min(w->layout) && !w->group_size)
            tame(packed_header(w, n, k, 2, TK_F16));
    }
}

void tame_weights(const tk_tensor *bytes, const tk_packing *packing)
{
    for (int64_t expert = 0; expert < (bytes->rank == 2 ? bytes->shape[0] : 1); expert++) {
        const packed w = packed_expert(bytes, packing, expert);
        for (int64_t n = 0; n < w.n; n++)
            tame_output(&w, n);
    }
}

void tame_ggml_scales(const tk_tensor *x)
{
    if (x->dtype != TK_Q8_0 && x->dtype != TK_Q4_0 && x->dtype != TK_Q8_K)
        return;
    for (int64_t i = 0; i < element_count(x); i += tk_dtype_about(x->dtype)->elements)
        tame((tk_tensor){element_at(x, i), x->dtype == TK_Q8_K ? TK_F32 : TK_F16});
}

void tame_example(const example *e)
{
    const tk_matmul_args *matmul = (const void *)e->args;
    const tk_unpack_weights_args *unpack = (const void *)e->args;
    const tk_pack_weights_args *pack = (const void *)e->args;
    if (strcmp(e->op->name, "matmul") == 0) {
        tame_weights(matmul->w, &matmul->packing);
        tame_ggml_scales(matmul->x);
    } else if (strcmp(e->op->name, "attention") == 0) {
        tame_ggml_scales(&e->tensors[TK_ATTENTION_KEYS]);
        tame_ggml_scales(&e->tensors[TK_ATTENTION_VALUES]);
    } else if (strcmp(e->op->name, "unpack_weights") == 0) {
        tame_weights(unpack->w, &unpack->packing);
    } else if (strcmp(e->op->name, "pack_weights") == 0 && pack->bits == 4) {
        for (int64_t i = 0; i < element_count(pack->weight); i++)
            set_bits(pack->weight, i, get_bits(pack->weight, i) & 15);
    }
}

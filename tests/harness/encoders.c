#include "tests/harness/encoders.h"

const encoder encoders[ENCODERS] = {
    {TK_INT8, TK_ROUND_EVEN},     {TK_E4M3FN, TK_ROUND_EVEN},     {TK_E5M2, TK_ROUND_EVEN},
    {TK_HIFLOAT8, TK_ROUND_AWAY}, {TK_HIFLOAT8, TK_ROUND_HYBRID},
};

void check_encoding(encoder how, const float *values, int64_t count, int targets)
{
    static uint8_t expected[MAX_ENCODED], got[MAX_ENCODED];
    assert_in_range(count, 1, MAX_ENCODED);
    for (int64_t i = 0; i < count; i++)
        expected[i] = how.mode == TK_ROUND_HYBRID ? encode_hifloat8(values[i], true)
                                                  : (uint8_t)encode(how.dtype, values[i]);

    void *buffers[TK_MAX_TENSORS] = {got, &(int32_t){0}, (void *)values, &(float){1}};
    const tk_quant_update_scatter_args args = {
        .size = sizeof args,
        .var = &(const tk_tensor){NULL, how.dtype, 3, .shape = {1, 1, count}},
        .indices = &(const tk_tensor){NULL, TK_INT32, 1, .shape = {1}},
        .updates = &(const tk_tensor){NULL, TK_F32, 3, .shape = {1, 1, count}},
        .quant_scales = &(const tk_tensor){NULL, TK_F32},
        .reciprocal_scale = true,
        .round_mode = (int32_t)how.mode,
    };
    for (int t = 0; t < targets && test_target(t); t++) {
        tk_plan planned;
        tk_call bound;
        assert_int_equal(tk_plan_on_target(&planned, test_target(t), NULL,
                                           tk_operator_named("quant_update_scatter"), &args, NULL,
                                           NULL),
                         TK_OK);
        assert_int_equal(tk_bind(&bound, &planned, buffers, NULL, 0, NULL), TK_OK);
        tk_run(&bound, NULL);
        for (int64_t i = 0; i < count; i++)
            if (got[i] != expected[i])
                FAIL_TEST("%s, round mode %d, on %s: %a gives %#x, not %#x", dtype_name(how.dtype),
                          how.mode, test_target(t)->name, values[i], got[i], expected[i]);
    }
}

static void fill_factors(const tk_tensor *values)
{
    if (values->dtype != TK_INT32) {
        const double size = one_in(2) ? 1 : 0.03;
        fill_normal(values, size, one_in(3) ? 20 : 0);
    }
    for (int64_t i = 0; values->dtype == TK_INT32 && i < element_count(values); i++)
        set_bits(values, i, one_in(30) ? random_bits() : (uint64_t)random_between(-20, 20));
}

void add_channel_values(example *e, const char *name, tk_dtype dtype, int64_t channels)
{
    if (dtype == TK_NO_DTYPE)
        return;
    const int64_t shape[] = {1, 1, one_in(4) ? 1 : channels};
    const int rank = (int)random_between(shape[2] != 1, 3);
    fill_factors(example_add(e, name, dtype, rank, shape + 3 - rank));
}

void add_broadcast_values(example *e, const char *name, tk_dtype dtype, int rank,
                          const int64_t *shape)
{
    if (dtype == TK_NO_DTYPE)
        return;
    int64_t own[TK_MAX_RANK] = {0};
    for (int d = 0; d < rank; d++)
        own[d] = one_in(3) ? 1 : shape[d];
    const int dropped = one_in(2) ? 0 : (int)random_between(0, rank);
    fill_factors(example_add(e, name, dtype, rank - dropped, own + dropped));
}

void add_absmax_bounds(example *e, bool may_have_ceiling)
{
    if (one_in(4))
        example_set_number(e, "top_floor", tk_real(one_in(2) ? 1e-30 : 1.5));
    if (may_have_ceiling && one_in(4))
        example_set_number(e, "top_ceiling", tk_integer(ONE_OF(2, 40)));
}

void transpose_rows(tk_tensor *t)
{
    t->strided = true;
    t->strides[t->rank - 1] = t->shape[t->rank - 2];
    t->strides[t->rank - 2] = 1;
}

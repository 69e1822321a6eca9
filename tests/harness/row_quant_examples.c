#include "tests/harness/row_quant_examples.h"

static int field(const char *name, uint64_t key)
{
    return key_field("quantize", name, key);
}

static bool is_static(uint64_t key)
{
    return field("base", key) % 100 != QUANT_DYNAMIC;
}

static bool takes_no_scale(int y)
{
    return (GGML_DTYPES | FLOAT_DTYPES) >> y & 1;
}

static bool key_is_possible(uint64_t key)
{
    const int y = field("y", key), span = field("span", key);
    if (is_static(key))
        return !takes_no_scale(y) && span == SPAN_ROW &&
               field("factors", key) == (field("base", key) % 100 == QUANT_STATIC_TENSOR
                                             ? FACTORS_TENSOR
                                             : FACTORS_CHANNEL);
    return takes_no_scale(y) ? span == SPAN_ROW
                             : span != SPAN_ASYMMETRIC_ROW || y == TK_INT8 || y == TK_UINT8;
}

int start_row_quant(example *e, const char *op, uint64_t key, int64_t *shape)
{
    if (!key_is_possible(key))
        return 0;
    example_start(e, op, one_in(3) ? ANY_LAYOUT : ANY_ROWS);
    const int rank = (int)ONE_OF(1, 2, 2, 2, 3, 4, 8),
              pack = tk_dtype_about((tk_dtype)field("y", key))->elements;
    int64_t rows = 1, n = random_length(one_in(4) ? 2300 : 600);
    for (int d = 0; d < rank - 1; d++)
        rows *= shape[d] = rows > 6 || rows * n > 2000 ? 1 : random_between(1, 5);
    shape[rank - 1] = round_up(n, pack);
    return rank;
}

tk_tensor *add_operand(example *e, const char *name, uint64_t key, int rank, const int64_t *shape)
{
    static const tk_dtype sources[] = {0, TK_F16, TK_BF16, TK_F32};
    static const double sizes[] = {1, 1, 1, 6, 6, 40, 1e-19, 1e-38};
    tk_tensor *t = example_add(e, name, sources[field("base", key) / 100], rank, shape);
    const double size = sizes[random_between(0, COUNT_OF(sizes) - 1)];
    fill_normal(t, size, one_in(3) ? shape[rank - 1] : 0);
    return t;
}

static void add_groups(example *e, int64_t groups, int64_t rows)
{
    const bool counts = one_in(2);
    example_set(e, "group_list_type", counts ? TK_COUNT : TK_CUMSUM);
    const tk_tensor *list =
        example_add(e, "group_index", one_in(2) ? TK_INT32 : TK_INT64, SHAPE(groups));
    for (int64_t g = 0, end = 0; g < groups; g++) {
        const int64_t count = random_between(0, one_in(2) ? rows - end : (rows - end) / 2);
        end += count;
        set_bits(list, g, (uint64_t)(counts ? count : end));
    }
}

static void add_factors(example *e, uint64_t key, int64_t rows, int64_t n)
{
    const int form = field("factors", key);
    const int64_t groups = one_in(2) ? random_between(1, 5) : 0, shape[] = {groups ? groups : 1, n};
    if (groups)
        add_groups(e, groups, rows);
    const int64_t given =
        is_static(key) ? random_between(form == FACTORS_CHANNEL, 3) : form != FACTORS_NONE;
    for (int i = 0; i < 2; i++) {
        if (!(given >> i & 1))
            continue;
        const tk_tensor *values = example_add(e, i ? "offsets" : "smooth_scales", TK_F32,
                                              form == FACTORS_CHANNEL ? 2 : 1, shape);
        fill_normal(values, 3, one_in(6) ? 3 : 0);
    }
}

void finish_row_quant(example *e, uint64_t key, int rank, const int64_t *shape)
{
    const tk_dtype y = (tk_dtype)field("y", key);
    const int span = field("span", key);
    const bool asymmetric = span == SPAN_ASYMMETRIC_ROW,
               has_scale = !is_static(key) && !takes_no_scale(y);
    example_set(e, "quant_mode",
                asymmetric       ? TK_ASYMMETRIC
                : is_static(key) ? TK_STATIC
                                 : TK_DYNAMIC);
    example_set(e, "block_size", asymmetric || span == SPAN_ROW ? 0 : 16 << span);
    int64_t rows = 1;
    for (int d = 0; d < rank - 1; d++)
        rows *= shape[d];
    add_factors(e, key, rows, shape[rank - 1]);
    if (has_scale) {
        example_set(e, "scale_is_multiplier", one_in(2));
        add_absmax_bounds(e, !asymmetric);
        example_add_output(e, "scale", TK_F32);
    }
    if (asymmetric)
        example_add_output(e, "zero_point", TK_INT32);
    example_add(e, "y", y, rank, shape);
}

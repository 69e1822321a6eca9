#include "tiling/ops/unique.h"

#include "tilekey/unique.h"

enum {
    ORDER_SHIFT = KEY_FIELDS_SHIFT,
    NANS_SHIFT = ORDER_SHIFT + 2,
    INVERSE_SHIFT = NANS_SHIFT + 1,
    COUNTS_SHIFT = INVERSE_SHIFT + 6,
    FIRSTS_SHIFT = COUNTS_SHIFT + 6,
};

static tk_status infer(const view *tensors, const void *args, demand *outputs, tk_error *error)
{
    (void)args, (void)error;
    const view *input = &tensors[UNIQUE_INPUT];
    require(&outputs[UNIQUE_OUTPUT], input->dtype, 1, &input->elements);
    require(&outputs[UNIQUE_COUNT], TK_INT64, 0, NULL);
    require(&outputs[UNIQUE_INVERSE], TK_INT64, input->rank, input->shape);
    require(&outputs[UNIQUE_COUNTS], TK_INT64, 1, &input->elements);
    outputs[UNIQUE_OUTPUT].only_dtype = true;
    outputs[UNIQUE_OUTPUT].may_be_longer = outputs[UNIQUE_COUNTS].may_be_longer = true;
    outputs[UNIQUE_INVERSE].presence = outputs[UNIQUE_COUNTS].presence = DEMAND_OPTIONAL;
    outputs[UNIQUE_FIRSTS] = outputs[UNIQUE_COUNTS];
    return TK_OK;
}

static tk_status check_width(const view *indices, const char *name, int64_t elements,
                             tk_error *error)
{
    if (indices->dtype == TK_INT32 && elements > INT32_MAX)
        return FAIL(error, TK_ERROR_DTYPE,
                    "%s is int32, but for %" PRId64 " elements it must be int64", name, elements);
    return TK_OK;
}

/* Each block merges a piece from every other, so their number has a bound. Tiles are whole cells of
 * 64 elements, and long enough that blocks do not share lines. */
enum { MAX_TILES = 1024, MIN_TILE_LENGTH = 256 };

static tk_status describe(plan *p, const view *tensors, const void *raw, tk_error *error)
{
#define BASE_KEY(dtype, name, base) [TK_##dtype] = (base),
    static const uint8_t bases[DTYPE_END] = {UNIQUE_DTYPES(BASE_KEY)};
    const tk_unique_args *args = raw;
    const view *input = &tensors[UNIQUE_INPUT], *inverse = &tensors[UNIQUE_INVERSE],
               *counts = &tensors[UNIQUE_COUNTS], *firsts = &tensors[UNIQUE_FIRSTS];
    TRY(check_width(inverse, "inverse", input->elements, error));
    TRY(check_width(counts, "counts", input->elements, error));
    TRY(check_width(firsts, "first_indices", input->elements, error));

    unique_tiling *t = (unique_tiling *)p->tiling;
    t->total_length = input->elements;
    t->tile_length = round_up(max64(MIN_TILE_LENGTH, ceil_div(input->elements, MAX_TILES)), 64);
    t->tail_length = input->elements % t->tile_length;
    t->sorted = args->order != TK_FIRST_SEEN;
    t->with_inverse = present(inverse) || present(firsts);
    t->with_counts = present(counts);
    t->dtype = input->dtype;
    t->inverse_dtype = inverse->dtype;
    t->counts_dtype = counts->dtype;
    t->descending = args->order == TK_DESCENDING;
    t->distinct_nans = args->distinct_nans && (FLOAT_DTYPES | DTYPE(F64)) >> input->dtype & 1;
    t->key_bytes = max64(4, dtype_bytes(input->dtype));
    flatten_view(&t->input, input);
    flatten_view(&t->inverse, inverse);
    t->firsts_dtype = firsts->dtype;
    t->firsts_stride = firsts->stride[0];
    t->inverse_offset = !present(inverse) && present(firsts); /* until its place is known */
    if (t->inverse_offset) {
        t->inverse_dtype = input->elements > INT32_MAX ? TK_INT64 : TK_INT32;
        loops_clear(&t->inverse);
        loops_add(&t->inverse, (loop){input->elements, {dtype_bytes(t->inverse_dtype)}});
    }
    t->counts_in_place = (INDEX_DTYPES | DTYPE(UINT32) | DTYPE(UINT64)) >> input->dtype & 1 &&
                         !t->descending && t->input.depth == 1 &&
                         t->input.loop[0].stride[0] == t->key_bytes;
    t->output_stride = tensors[UNIQUE_OUTPUT].stride[0];
    t->counts_stride = counts->stride[0];

    p->footprint.bytes_written = inverse->bytes; /* the rest depends on the data */
    set_tuning_shape(p, tensors[UNIQUE_INPUT].rank, tensors[UNIQUE_INPUT].shape);
    p->key = bases[input->dtype] | KEY_FIELD(ORDER_SHIFT, args->order) |
             KEY_FIELD(NANS_SHIFT, args->distinct_nans != 0) |
             KEY_FIELD(INVERSE_SHIFT, inverse->dtype) | KEY_FIELD(COUNTS_SHIFT, counts->dtype) |
             KEY_FIELD(FIRSTS_SHIFT, firsts->dtype);
    return TK_OK;
}

/* ---- Splits ---- */

/* The planner sees no data, so it cannot rank the splits. It takes the time of the cheapest
 * outcome, so that threads are woken only where even that repays them; `auto` comes first, and wins
 * the tie. */
static estimate unranked(const plan *p, const char *reason)
{
    const costs *c = p->budget.costs;
    const unique_tiling *t = (const unique_tiling *)p->tiling;
    return (estimate){reason,
                      .phases = UNIQUE_PHASES + !t->sorted + (t->firsts_dtype != TK_NO_DTYPE),
                      .units = ceil_div(t->total_length, t->tile_length),
                      .nanoseconds = c->unique.element * (double)t->total_length,
                      .shared_nanoseconds = c->unique.sharing};
}

static estimate estimate_auto(const plan *p)
{
    return unranked(
        p, "the data decides: a table for a narrow range, a hash for few values, or else a sort");
}

static estimate estimate_sort(const plan *p)
{
    return unranked(p, "it suits many distinct values in a wide range");
}

static estimate estimate_table(const plan *p)
{
    const tk_dtype dtype = ((const unique_tiling *)p->tiling)->dtype;
    if (dtype == TK_F32 || dtype == TK_F64)
        return (estimate){"it takes only integers and 16-bit floats", .refused = true};
    return unranked(p, "it suits a narrow range, and sorts if the range is too wide");
}

static estimate estimate_hash(const plan *p)
{
    return unranked(p, "it suits few distinct values, and sorts if there are too many");
}

/* A dictionary of this size still fits in L2 while its values are as few as they should be. */
enum { MAX_HASH_ENTRIES = 16384, MAX_AREA_BYTES = MAX_HASH_ENTRIES * UNIQUE_ENTRY_BYTES };

/* A bucket and its two arrays of words should fit in L1. A bin has about a quarter of a bucket if
 * the keys are even, but floats crowd into a few exponents. Returns the bytes of a block's area. */
static int64_t plan_buckets(unique_tiling *t, const budget *b)
{
    enum { LEAST_KEYS = 128, MOST_BUCKETS = 2048, MOST_BIN_BITS = 16 };
    const int64_t n = t->total_length;
    t->buckets = t->bin_bits = t->bucket_capacity = 0;
    if (n < LEAST_KEYS || n > MOST_BUCKETS * BUCKET_CAPACITY / 2)
        return 0;
    t->buckets =
        min64(MOST_BUCKETS,
              ceil_div(n, max64(LEAST_KEYS, min64(b->tile_bytes / 6, BUCKET_CAPACITY / 4))));
    const int crowding = t->dtype == TK_F64 ? 7 : t->dtype == TK_F32 ? 4 : 0;
    t->bin_bits = t->buckets == 1
                      ? 1
                      : min64(MOST_BIN_BITS, bits_in((uint64_t)t->buckets - 1) + 3 + crowding);
    t->bucket_capacity = min64(min64(n, BUCKET_CAPACITY), 12 * (n / t->buckets));
    return (2 << t->bin_bits) + 24 * (t->buckets + 2) + 16 * CACHE_LINE +
           max64(BUCKET_SCRATCH_BYTES * t->bucket_capacity, 8 * SAMPLES_PER_BUCKET * t->buckets);
}

static void fill(plan *p)
{
    unique_tiling *t = (unique_tiling *)p->tiling;
    const int64_t n = t->total_length, blocks = p->blocks;
    t->block_count = blocks;
    t->short_blocks = blocks - p->units % blocks;
    t->short_block_tiles = p->units / blocks;

    /* With under two elements to a value, a dictionary saves nothing. For `auto` it is a gamble,
     * and a long block stakes less of its time on it. */
    const int64_t share = n / blocks;
    const int64_t stake =
        p->split == UNIQUE_HASH ? share / 2 : max64(share / 16, min64(share / 4, 256));
    t->hash_entries =
        p->split == UNIQUE_AUTO || p->split == UNIQUE_HASH ? min64(MAX_HASH_ENTRIES, stake) : 0;
    /* A block's pages go in its share of a buffer. */
    const bool pages_pay = p->split == UNIQUE_AUTO && t->sorted && share >= 1 << 15 &&
                           n <= UINT32_MAX && t->dtype != TK_F32 && t->dtype != TK_F64;
    t->hash_pages = pages_pay ? min64(MOST_PAGES, 2 * share >> PAGE_BITS) : 0;
    t->area_bytes = max64(max64(t->hash_entries * UNIQUE_ENTRY_BYTES, 8 * (blocks + 1)),
                          plan_buckets(t, &p->budget) + 4 * blocks + CACHE_LINE);

    /* Tables are cleared and scanned whole, and eight slots take about as long as sorting one
     * element. Their counts have 32 bits. There is one for each block, and one for the ranks. */
    const int64_t all_keys =
        t->key_bytes == dtype_bytes(t->dtype) ? INT64_MAX : 1 << 8 * dtype_bytes(t->dtype);
    int64_t wanted = min64(min64(all_keys, UINT32_MAX),
                           p->split == UNIQUE_TABLE ? max64(8 * n, 1 << 16) : 8 * n + 256);
    if (n > UINT32_MAX || p->split == UNIQUE_SORT || p->split == UNIQUE_HASH)
        wanted = 0;
    const int64_t table_bytes = round_up(4 * wanted, CACHE_LINE);
    t->area_bytes = round_up(
        max64(t->area_bytes, min64(MAX_AREA_BYTES, 2 * table_bytes - 16 * n / blocks)), CACHE_LINE);

    const int64_t padded = n + blocks * UNIQUE_PADDING;
    reserve(p, blocks, UNIQUE_SUMMARY_BYTES);
    t->keys_offset = reserve(p, 1, t->key_bytes * n);
    if (t->inverse_offset)
        t->inverse_offset = reserve(p, 1, dtype_bytes(t->inverse_dtype) * n);
    t->marks_offset = reserve(p, !t->sorted, round_up(n, 64));
    t->cells_offset = reserve(p, !t->sorted, 16 * ceil_div(n, 64));
    t->buffer_offsets[0] = reserve(p, 1, 8 * padded);
    t->buffer_offsets[1] = reserve(p, 1, 8 * padded);
    t->areas_offset = reserve(p, blocks, t->area_bytes);
    t->table_slots = min64(wanted, (p->workspace_bytes - t->buffer_offsets[0]) / (blocks + 1) /
                                       CACHE_LINE * (CACHE_LINE / 4));
}

static const split splits[] = {
    [UNIQUE_AUTO] = {{"auto", "looks at the data, and goes on with one of the others"},
                     "tiles",
                     estimate_auto,
                     fill,
                     .runs_in = EQUAL_BLOCKS},
    [UNIQUE_SORT] = {{"sort", "blocks sort buckets of keys, or use VQSort and merge"},
                     "tiles",
                     estimate_sort,
                     fill,
                     .runs_in = EQUAL_BLOCKS},
    [UNIQUE_TABLE] = {{"table", "direct counting, for a narrow range"},
                      "tiles",
                      estimate_table,
                      fill,
                      .runs_in = EQUAL_BLOCKS},
    [UNIQUE_HASH] = {{"hash", "a dictionary, for few distinct values among many"},
                     "tiles",
                     estimate_hash,
                     fill,
                     .runs_in = EQUAL_BLOCKS},
};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_unique_args, member, summary)
#define OR_DTYPE(dtype, name, base) | DTYPE(dtype)
#define DTYPES (0 UNIQUE_DTYPES(OR_DTYPE))

static const tk_tensor_info tensors[] = {
    {ARG(input, "any shape, read flat"), DTYPES, TK_INPUT},
    {ARG(output, "the distinct values"), DTYPES, TK_OUTPUT, .trimmed_by = "count"},
    {ARG(count, "how many there are"), DTYPE(INT64), TK_OUTPUT},
    {ARG(inverse, "each element's place in output"), INDEX_DTYPES, TK_OUTPUT, .optional = true},
    {ARG(counts, "how often each value occurs"), INDEX_DTYPES, TK_OUTPUT, .optional = true,
     .trimmed_by = "count"},
    {ARG(first_indices, "where each value first occurs"), INDEX_DTYPES, TK_OUTPUT, .optional = true,
     .trimmed_by = "count"},
};

static const tk_choice orders[] = {
    {"ascending", TK_ASCENDING}, {"descending", TK_DESCENDING}, {"first_seen", TK_FIRST_SEEN}, {0}};

static const tk_attribute_info attributes[] = {
    {ARG(order, "the order of the output"), TK_CHOICE, orders},
    {ARG(distinct_nans, "each NaN is a value of its own"), TK_FLAG},
};

#define BASE_CHOICE(dtype, name, base) {name, base},
static const tk_choice base_keys[] = {UNIQUE_DTYPES(BASE_CHOICE){0}};
static const tk_choice nan_rules[] = {{"equal", 0}, {"distinct", 1}, {0}};
static const tk_choice index_types[] = {
    {"none", TK_NO_DTYPE}, {"int32", TK_INT32}, {"int64", TK_INT64}, {0}};

static const tk_key_field key_fields[] = {
    {"base", 0, 16, base_keys},
    {"order", ORDER_SHIFT, 2, orders},
    {"nans", NANS_SHIFT, 1, nan_rules},
    {"inverse", INVERSE_SHIFT, 6, index_types},
    {"counts", COUNTS_SHIFT, 6, index_types},
    {"first_indices", FIRSTS_SHIFT, 6, index_types},
};

static const tiling_field tiling_fields[] = {
    TILING_FIELD(unique_tiling, total_length), TILING_FIELD(unique_tiling, tile_length),
    TILING_FIELD(unique_tiling, tail_length),  TILING_FIELD(unique_tiling, block_count),
    TILING_FIELD(unique_tiling, short_blocks), TILING_FIELD(unique_tiling, short_block_tiles),
    TILING_FIELD(unique_tiling, sorted),       TILING_FIELD(unique_tiling, with_inverse),
    TILING_FIELD(unique_tiling, with_counts),  TILING_FIELD(unique_tiling, table_slots),
    TILING_FIELD(unique_tiling, hash_entries), TILING_FIELD(unique_tiling, buckets),
    TILING_FIELD(unique_tiling, hash_pages),
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_unique_def = {
    .about = {"unique", "find the distinct values, with their counts and an inverse",
              sizeof(tk_unique_args)},
    .number = 6,
    OWN_PARTS,
};

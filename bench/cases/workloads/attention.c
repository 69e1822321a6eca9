#include "bench/cases/workload.h"

enum { QUERIES, HEADS, KV_HEADS, CHANNELS, LENGTH, SEQUENCES, PAGE_LENGTH };

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape,
                  sequences = r->shape.rank > SEQUENCES ? shape[SEQUENCES] : 1;
    const int64_t page = r->shape.rank > PAGE_LENGTH ? max64(1, shape[PAGE_LENGTH]) : 16;
    const int64_t own_pages = ceil_div(shape[LENGTH], page),
                  pages = max64(1, sequences * own_pages);
    const text slots = text_of("%" PRId64 "x%" PRId64 "x%" PRId64, pages, shape[KV_HEADS], page);
    const tk_dtype cache = tk_dtype_named(dtype);
    const bool scaled = cache && tk_dtype_about(cache)->bytes == 1;
    request_default(r, "q", "f32:%" PRId64 "x%" PRId64 "x%" PRId64, sequences * shape[QUERIES],
                    shape[HEADS], shape[CHANNELS]);
    for (int i = 0; i < 2; i++) {
        request_default(
            r, i ? "values" : "keys", "%s:%sx%" PRId64 "%s", dtype, slots.chars, shape[CHANNELS],
            (scaled && cache != TK_INT8) || cache == TK_Q8_0 || cache == TK_Q4_0 ? ":ordinary"
                                                                                 : "");
        if (scaled)
            request_default(r, i ? "value_scales" : "key_scales", "f32:%s:scales=64", slots.chars);
    }
    request_default(r, "lengths", "int32:%" PRId64 ":all=%" PRId64, sequences,
                    max64(1, shape[LENGTH]));
    request_default(r, "query_lengths", "int32:%" PRId64 ":all=%" PRId64, sequences,
                    max64(1, shape[QUERIES]));
    request_default(r, "page_table", "int32:%" PRId64 "x%" PRId64 ":shuffled", sequences,
                    own_pages);
}

static tk_tensor shape_of(const tk_tensor *q, const void *args)
{
    const tk_attention_args *a = args;
    const int64_t *keys = a->keys->shape, sequences = a->lengths->shape[0];
    return (tk_tensor){.rank = 6,
                       .shape = {q->shape[0] / max64(1, sequences), q->shape[1], keys[1], keys[3],
                                 keys[2] * (a->page_table ? a->page_table->shape[1] : 1),
                                 sequences}};
}

// clang-format off
#define AT_EACH_LENGTH(name, heads) \
    {name "-512", "shape=1x" heads "x512", .cold = true, .slow = true}, \
    {name "-8192", "shape=1x" heads "x8192", .cold = true, .slow = true}, \
    {name "-32768", "shape=1x" heads "x32768x1x128", .cold = true, .slow = true}, \
    {name "-uneven", "shape=1x" heads "x2048x16 lengths=int32:16:groups=2048", .cold = true, .slow = true}, \
    {name "-prefill", "shape=512x" heads "x512", .slow = true}, \
    {name "-deep", "shape=512x" heads "x4608x1x128", .slow = true}

/* llama.cpp's cache: pages of one position, which a sequence has in order, or shares with others. */
#define IN_CELLS(name, heads) \
    {name "-cells-512", "shape=1x" heads "x512x1x1 page-table=int32:1x512:rising", .cold = true, .slow = true, .variants = cell_variants}, \
    {name "-cells-4096", "shape=1x" heads "x4096x1x1 page-table=int32:1x4096:rising", .cold = true, .slow = true, .variants = cell_variants}, \
    {name "-cells-shared", "shape=1x" heads "x256x16x1", .cold = true, .slow = true, .variants = cell_variants}, \
    {name "-cells-prefill", "shape=512x" heads "x512x1x1 page-table=int32:1x512:rising", .slow = true, .variants = cell_variants}
// clang-format on

static const char *const cell_variants[] = {"dtype=f16", "dtype=q8_0", "dtype=q4_0", NULL};

const suite attention_suite = {
    .shape_help =
        "QUERIESxHEADSxKV_HEADSxCHANNELSxLENGTH, then perhaps xSEQUENCES, and xPAGE_LENGTH (16)",
    .least_rank = 5,
    .most_rank = 7,
    .dtype = TK_INT8,
    .expand = expand,
    .main_tensor = "q",
    .axes = {"queries", "heads", "kv heads", "channels", "length", "sequences"},
    .shape_of = shape_of,
    .workloads =
        (const workload[]){
            {"decode", "shape=1x32x8x128x4096", .cold = true},
            {"prefill", "shape=256x9x3x64x512"},
            AT_EACH_LENGTH("llama", "32x8x128"),
            AT_EACH_LENGTH("small", "9x3x64"),
            AT_EACH_LENGTH("phi", "32x32x96"),
            IN_CELLS("llama", "32x8x128"),
            IN_CELLS("small", "9x3x64"),
            {"encoder", "shape=80x12x12x32x80x6x80 non-causal", .slow = true,
             .variants = (const char *const[]){"dtype=f16", NULL}},
            {0},
        },
    .variants = (const char *const[]){"dtype=int8", "dtype=int8 transposed=keys", "dtype=e4m3fn",
                                      "dtype=bf16", "dtype=bf16 transposed=keys", NULL},
    .probes =
        (const char *const[]){"shape=1x8x2x64x100", "shape=1x12x4x64x1500", "shape=1x16x4x128x1000",
                              "shape=1x8x8x96x600x2", "shape=1x16x1x128x3000",
                              "shape=1x8x2x128x900 dtype=bf16", "shape=1x8x2x128x900 dtype=e4m3fn",
                              "shape=100x8x4x64x100", "shape=60x8x2x128x900",
                              "shape=90x6x2x64x700 dtype=bf16", "shape=1x32x8x128x32768", NULL},
};

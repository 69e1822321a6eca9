/* matmul's stages: each target's register tiles, and the table from keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/matmul/block_sums.h"
#include "kernels/matmul/float_sum.h"
#include "kernels/matmul/integer_sum.h"

/* ---- Register tiles ---- */

/* The panels across a tile of four vectors, or of two where there are only 16 registers. */
enum { WIDE = VECTOR_BYTES == 64 ? 4 : 1, NARROW = VECTOR_BYTES == 64 ? 2 : 1 };

/* The rows of the kernels for many. With 32 registers, three leave room for the float sums beside
 * the integer ones, which saves more loads and stores than a taller tile would. With 16, the float
 * sums stay in L1, and wider codes need registers for sums in both 16 and 32 bits. */
enum { TALL = 6, BLOCK_ROWS = VECTOR_REGISTERS == 32 ? 3 : TALL };
#ifdef HAVE_DOT4
enum { WIDE_CODE_ROWS = BLOCK_ROWS, INTEGER_ROWS = TALL, DOT_OPERATIONS = QUADS };
#else
enum {
    WIDE_CODE_ROWS = VECTOR_REGISTERS == 32 ? 3 : 4,
    INTEGER_ROWS = BLOCK_ROWS,
    DOT_OPERATIONS = 2 * QUADS + 1
};
#endif

/* ---- The end of a row ---- */

INLINE void write_sums(tk_dtype dtype, ending e)
{
    for (int64_t r = 0; r < e.rows; r++) {
        const float *sums = e.sums + r * STRIP;
        char *y = e.y[r] + e.y_offset;
        EACH_STEP_ONCE(s, e.columns, STEP, {
            vf32 v[4];
            vu8 results[4];
            UNROLLED
            for (int k = 0; k < 4; k++) {
                v[k] = widen(TK_F32, sums + s.at, k);
                if (e.scales)
                    v[k] =
                        v[k] * widen(TK_F32, e.scales + s.at, k) + widen(TK_F32, e.bias + s.at, k);
            }
            narrow(dtype, v, results);
            step_write(y, results, dtype_bytes(dtype), s, false);
        });
    }
}

static void write_any(const ending *e, tk_dtype dtype)
{
    if (dtype == TK_F32)
        write_sums(TK_F32, *e);
    else if (dtype == TK_F16)
        write_sums(TK_F16, *e);
    else
        write_sums(TK_BF16, *e);
}

/* ---- The start of one ---- */

static void flip_signs(char *codes, int64_t blocks)
{
    for (int64_t i = 0; i * VECTOR_BYTES < round_up(blocks, PANEL) * K_BLOCK; i++)
        vu8_store(codes, i, vu8_load(codes, i) ^ 0x80);
}

static void sum_integers(char *codes, int64_t blocks, int64_t sums_offset)
{
    (void)sums_offset;
    header_of(codes)->sum = sum_row(codes, blocks);
}

/* ---- One list makes both the functions and the table's rows ---- */

extern const float_row_stages FOR_BASE_TARGET(float_rows);
extern const row_quant_stages FOR_BASE_TARGET(f32_quantiser);

#define COMMON                                                                            \
    .flip_signs = flip_signs, .write = write_any, .floats = &FOR_BASE_TARGET(float_rows), \
    .quantiser = &FOR_BASE_TARGET(f32_quantiser)

#define KERNEL(name, body, ...)        \
    static void name(const product *p) \
    {                                  \
        body((tile){__VA_ARGS__}, p);  \
    }

/* Layouts that unpack to the same form share a kernel for many rows. */
enum { ROWS_Q4_0 = BLOCK_ROWS, ROWS_Q4_1 = BLOCK_ROWS, ROWS_INT4_F32 = BLOCK_ROWS };
enum {
    ROWS_Q5_0 = WIDE_CODE_ROWS,
    ROWS_Q5_1 = WIDE_CODE_ROWS,
    ROWS_Q6_K = WIDE_CODE_ROWS,
    ROWS_Q8_0 = WIDE_CODE_ROWS
};
#define MANY_BLOCKS(layout) \
    KERNEL(many_##layout, multiply_blocks, TK_LAYOUT_##layout, ROWS_##layout, WIDE, 3, true)
MANY_BLOCKS(Q8_0)
MANY_BLOCKS(Q5_1)
MANY_BLOCKS(Q6_K)
MANY_BLOCKS(INT4_F32)
#ifdef HAVE_DOT4
#define many_Q4_0 many_Q8_0
#define many_Q5_0 many_Q8_0
#define many_Q4_1 many_Q5_1
#else
MANY_BLOCKS(Q4_0)
MANY_BLOCKS(Q5_0)
MANY_BLOCKS(Q4_1)
#endif

/* The layout, its kernel for many rows, its digits, and its lines of factors when unpacked. */
// clang-format off
#define EACH_BLOCK_LAYOUT(X) \
    X(Q4_0, Q4_0, 1, 1) X(Q5_0, Q5_0, 1, 1) X(MXFP4, Q5_0, 1, 1) \
    X(Q8_0, Q8_0, DIGITS_OF_8_BITS, 1) X(INT8, Q8_0, DIGITS_OF_8_BITS, 1) \
    X(Q4_1, Q4_1, 1, 2) X(Q5_1, Q5_1, 1, 2) X(Q4_K, Q4_1, 1, 2) X(Q5_K, Q5_1, 1, 2) \
    X(INT4_F32, INT4_F32, 1, 2) X(Q6_K, Q6_K, 1, 2)
// clang-format on

#define BLOCK_STAGES(layout, like, digits, factors)                                           \
    KERNEL(one_##layout, multiply_blocks, TK_LAYOUT_##layout, 1, WIDE, 1)                     \
    KERNEL(few_##layout, multiply_blocks, TK_LAYOUT_##layout, FEW_ROWS, NARROW, 1)            \
    KERNEL(unpack_##layout, unpack_blocks, TK_LAYOUT_##layout, 0, WIDE)                       \
    static void sum_##layout(char *codes, int64_t blocks, int64_t sums_offset)                \
    {                                                                                         \
        sum_blocks(TK_LAYOUT_##layout, codes, blocks, sums_offset);                           \
    }                                                                                         \
    static const matmul_stages stages_##layout = {one_##layout,    few_##layout, many_##like, \
                                                  unpack_##layout, sum_##layout, COMMON};     \
    static const geometry geometry_##layout = {                                               \
        ROWS_##like, WIDE * PANEL, QUAD * ((digits)*QUADS + (factors)),                       \
        WIDE * PARTS * ((digits)*DOT_OPERATIONS + 1 + (factors))};
EACH_BLOCK_LAYOUT(BLOCK_STAGES)

/* With a dot product of four bytes, packed int8 is as good as unpacked. */
enum { UNPACKS_INT8 = DIGITS_OF_8_BITS > 1 };
KERNEL(one_integers, multiply_integers, TK_LAYOUT_INT8, 1, WIDE, 1)
KERNEL(few_integers, multiply_integers, TK_LAYOUT_INT8, FEW_ROWS, UNPACKS_INT8 ? NARROW : WIDE, 1)
KERNEL(many_integers, multiply_integers, TK_LAYOUT_INT8, INTEGER_ROWS, WIDE, 2, UNPACKS_INT8)
KERNEL(unpack_int8, unpack_integers, TK_LAYOUT_INT8, 0, WIDE)
static const matmul_stages stages_integers = {one_integers,  few_integers,
                                              many_integers, UNPACKS_INT8 ? unpack_int8 : NULL,
                                              sum_integers,  .convert = convert_integers,
                                              COMMON};
static const geometry geometry_integers = {INTEGER_ROWS, WIDE *PANEL, DIGITS_OF_8_BITS *K_BLOCK,
                                           WIDE *PARTS *DIGITS_OF_8_BITS *DOT_OPERATIONS};

KERNEL(many_floats, multiply_floats, TK_LAYOUT_F32, TALL, WIDE, 3, true)
KERNEL(many_F32, multiply_floats, TK_LAYOUT_F32, TALL, WIDE, 3)
static const geometry geometry_floats = {TALL, WIDE *PANEL, 4 * K_BLOCK, WIDE *PARTS *K_BLOCK};

#define EACH_FLOAT_LAYOUT(X) X(F32) X(F16) X(BF16)
#define FLOAT_STAGES(layout)                                                             \
    KERNEL(one_##layout, multiply_floats, TK_LAYOUT_##layout, 1, MAX_VECTORS / PARTS, 1) \
    KERNEL(few_##layout, multiply_floats, TK_LAYOUT_##layout, FEW_ROWS, WIDE, 1)         \
    KERNEL(unpack_##layout, unpack_floats, TK_LAYOUT_##layout, 0, WIDE)                  \
    static const matmul_stages stages_##layout = {                                       \
        one_##layout, few_##layout, TK_##layout == TK_F32 ? many_F32 : many_floats,      \
        TK_##layout == TK_F32 ? NULL : unpack_##layout, COMMON};
EACH_FLOAT_LAYOUT(FLOAT_STAGES)

#define ROW(layout, sum, stages, shape) \
    {MATMUL_KEY(TK_LAYOUT_##layout, sum), &tk_matmul_driver, &stages_##stages, &geometry_##shape},
#define BLOCK_ROW(layout, ...) ROW(layout, BLOCK_SUMS, layout, layout)
#define GROUPS_ROW(layout) ROW(layout, BLOCK_SUMS, INT4_F32, INT4_F32)
#define FLOAT_ROW(layout) ROW(layout, FLOAT_SUM, layout, floats)

// clang-format off
static const kernel kernels[] = {
    EACH_BLOCK_LAYOUT(BLOCK_ROW)
    ROW(INT8, INTEGER_SUM, integers, integers)
    EACH_FLOAT_LAYOUT(FLOAT_ROW)
    GROUPS_ROW(INT4_F16) GROUPS_ROW(INT4_BF16)
    GROUPS_ROW(UINT4_F32) GROUPS_ROW(UINT4_F16) GROUPS_ROW(UINT4_BF16)
};
// clang-format on

const kernel_table FOR_TARGET(matmul) = {MATMUL_KEY(63, 3), kernels, COUNT_OF(kernels)};

/* matmul's stages: each target's register tiles, and the table from keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/matmul/block_sums.h"
#include "kernels/matmul/float_sum.h"
#include "kernels/matmul/integer_sum.h"
#include "kernels/matmul/superblock_sums.h"

/* ---- Register tiles ---- */

/* The panels across a tile of four vectors, or of two where there are only 16 registers. */
enum { WIDE = VECTOR_BYTES == 64 ? 4 : 1, NARROW = VECTOR_BYTES == 64 ? 2 : 1 };

/* Kernels that read packed weights take one row or FEW_ROWS, and serve up to twice as many. */
enum { FEW_ROWS = 4 };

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

INLINE void write_sums(tk_dtype dtype, epilogue e)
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

static void write_any(const epilogue *e, tk_dtype dtype)
{
    if (dtype == TK_F32)
        write_sums(TK_F32, *e);
    else if (dtype == TK_F16)
        write_sums(TK_F16, *e);
    else
        write_sums(TK_BF16, *e);
}

/* ---- The start of one ---- */

static void flip_signs(char *codes, int64_t k_blocks)
{
    for (int64_t i = 0; i * VECTOR_BYTES < round_up(k_blocks, PANEL) * K_BLOCK; i++)
        vu8_store(codes, i, vu8_load(codes, i) ^ 0x80);
}

static void sum_integers(char *codes, int64_t k_blocks, int64_t sums_offset)
{
    (void)sums_offset;
    header_of(codes)->sum = sum_row(codes, k_blocks);
}

/* ---- The kernels ---- */

extern const float_row_stages FOR_BASE_TARGET(float_rows);
extern const row_quant_stages FOR_BASE_TARGET(f32_quantiser);

#define COMMON_STAGES                                                                     \
    .flip_signs = flip_signs, .write = write_any, .floats = &FOR_BASE_TARGET(float_rows), \
    .quantiser = &FOR_BASE_TARGET(f32_quantiser)
#define COMMON_GEOMETRY \
    .many.columns = WIDE * PANEL, .few_rows = FEW_ROWS, .most_few_rows = 2 * FEW_ROWS

/* The rest of the arguments are fields of its register tile. */
#define KERNEL(name, body, id, ...)                                      \
    static void name(const product *p)                                   \
    {                                                                    \
        body((register_tile){.layout = TK_LAYOUT_##id, __VA_ARGS__}, p); \
    }
#define ONE_ROW .rows = 1, .panels = WIDE, .least_calls = 1
#define A_FEW_ROWS(width) .rows = FEW_ROWS, .panels = (width), .least_calls = 1
#define MANY_ROWS(count) .rows = (count), .panels = WIDE, .least_calls = 3

/* Block sums. Formats that unpack to the same form share a kernel for many rows. */
#define BLOCK_FORM(id, height, digits, halves, factors)                                \
    KERNEL(many_blocks_##id, multiply_blocks, id, MANY_ROWS(height), .unpacked = true) \
    static const matmul_geometry block_geometry_##id = {                               \
        COMMON_GEOMETRY,                                                               \
        .many.rows = (height),                                                         \
        .many.column_bytes = QUAD * ((digits)*QUADS + (factors)),                      \
        .many.operations = WIDE * PARTS * ((digits)*DOT_OPERATIONS + 1 + (factors)),   \
        .chunk_grain = 1,                                                              \
        .sums_bytes = 4 * (halves)};
#define DIGITS(count) count
#define HALVES(count) count
#define FACTORS(count) count

BLOCK_FORM(Q8_0, WIDE_CODE_ROWS, DIGITS(DIGITS_OF_8_BITS), HALVES(1), FACTORS(1))
BLOCK_FORM(Q5_1, WIDE_CODE_ROWS, DIGITS(1), HALVES(1), FACTORS(2))
BLOCK_FORM(Q6_K, WIDE_CODE_ROWS, DIGITS(1), HALVES(2), FACTORS(2))
BLOCK_FORM(Q2_K, WIDE_CODE_ROWS, DIGITS(1), HALVES(2), FACTORS(4))
BLOCK_FORM(INT4_F32, BLOCK_ROWS, DIGITS(1), HALVES(1), FACTORS(2))
#ifdef HAVE_DOT4 /* which does not mind how large a level is */
#define many_blocks_Q4_0 many_blocks_Q8_0
#define many_blocks_Q5_0 many_blocks_Q8_0
#define many_blocks_Q4_1 many_blocks_Q5_1
#define block_geometry_Q4_0 block_geometry_Q8_0
#define block_geometry_Q5_0 block_geometry_Q8_0
#define block_geometry_Q4_1 block_geometry_Q5_1
#else
BLOCK_FORM(Q4_0, BLOCK_ROWS, DIGITS(1), HALVES(1), FACTORS(1))
BLOCK_FORM(Q5_0, WIDE_CODE_ROWS, DIGITS(1), HALVES(1), FACTORS(1))
BLOCK_FORM(Q4_1, BLOCK_ROWS, DIGITS(1), HALVES(1), FACTORS(2))
#endif

#define BLOCK_STAGES(id, like)                                                      \
    KERNEL(one_blocks_##id, multiply_blocks, id, ONE_ROW)                           \
    KERNEL(few_blocks_##id, multiply_blocks, id, A_FEW_ROWS(NARROW))                \
    KERNEL(unpack_blocks_##id, unpack_blocks, id, .panels = WIDE)                   \
    static void sum_blocks_##id(char *codes, int64_t k_blocks, int64_t sums_offset) \
    {                                                                               \
        sum_blocks(TK_LAYOUT_##id, codes, k_blocks, sums_offset);                   \
    }                                                                               \
    static const matmul_stages block_stages_##id = {COMMON_STAGES,                  \
                                                    .one = one_blocks_##id,         \
                                                    .few = few_blocks_##id,         \
                                                    .many = many_blocks_##like,     \
                                                    .unpack = unpack_blocks_##id,   \
                                                    .sum_codes = sum_blocks_##id};
BLOCK_STAGES(INT4_F32, INT4_F32)

/* Superblock sums. A k_block has at most four lines of factors, which take about two operations. */
enum { SUPERBLOCK_ROWS = 3 };
static const matmul_geometry superblock_geometry = {
    COMMON_GEOMETRY,
    .many.rows = SUPERBLOCK_ROWS,
    .many.column_bytes = QUAD * (QUADS + 4),
    .many.operations = WIDE * PARTS * (DOT_OPERATIONS + 2),
    .chunk_grain = SUPERBLOCK_K_BLOCKS,
    .sums_bytes = sizeof(superblock_sums) / SUPERBLOCK_K_BLOCKS};

#define SUPERBLOCK_STAGES(id)                                                                 \
    KERNEL(one_superblocks_##id, multiply_superblocks, id, ONE_ROW)                           \
    KERNEL(few_superblocks_##id, multiply_superblocks, id, A_FEW_ROWS(NARROW))                \
    KERNEL(many_superblocks_##id, multiply_superblocks, id, MANY_ROWS(SUPERBLOCK_ROWS),       \
           .unpacked = true)                                                                  \
    KERNEL(unpack_superblocks_##id, unpack_superblocks, id, .panels = WIDE, .unpacked = true) \
    static void sum_superblocks_##id(char *codes, int64_t k_blocks, int64_t sums_offset)      \
    {                                                                                         \
        sum_superblocks(TK_LAYOUT_##id, codes, k_blocks, sums_offset);                        \
    }                                                                                         \
    static const matmul_stages superblock_stages_##id = {COMMON_STAGES,                       \
                                                         .one = one_superblocks_##id,         \
                                                         .few = few_superblocks_##id,         \
                                                         .many = many_superblocks_##id,       \
                                                         .unpack = unpack_superblocks_##id,   \
                                                         .sum_codes = sum_superblocks_##id};

/* The integer sum. With a dot product of four bytes, packed int8 is as good as unpacked. */
enum { UNPACKS_INT8 = DIGITS_OF_8_BITS > 1 };
KERNEL(one_integers, multiply_integers, INT8, ONE_ROW)
KERNEL(few_integers, multiply_integers, INT8, A_FEW_ROWS(UNPACKS_INT8 ? NARROW : WIDE))
KERNEL(many_integers, multiply_integers, INT8, .rows = INTEGER_ROWS, .panels = WIDE,
       .least_calls = 2, .unpacked = UNPACKS_INT8)
KERNEL(unpack_int8, unpack_integers, INT8, .panels = WIDE)
static const matmul_stages integer_stages = {COMMON_STAGES,
                                             .one = one_integers,
                                             .few = few_integers,
                                             .many = many_integers,
                                             .unpack = UNPACKS_INT8 ? unpack_int8 : NULL,
                                             .sum_codes = sum_integers,
                                             .convert = convert_integers};
static const matmul_geometry integer_geometry = {
    COMMON_GEOMETRY, .many.rows = INTEGER_ROWS, .many.column_bytes = DIGITS_OF_8_BITS * K_BLOCK,
    .many.operations = WIDE * PARTS * DIGITS_OF_8_BITS * DOT_OPERATIONS, .chunk_grain = 1};

/* The float sum. f32 needs no unpacking. */
KERNEL(many_floats, multiply_floats, F32, MANY_ROWS(TALL), .unpacked = true)
KERNEL(many_packed_floats, multiply_floats, F32, MANY_ROWS(TALL))
static const matmul_geometry float_geometry = {
    COMMON_GEOMETRY, .many.rows = TALL, .many.column_bytes = 4 * K_BLOCK,
    .many.operations = WIDE * PARTS * K_BLOCK, .chunk_grain = FLOAT_SPAN};

#define FLOAT_STAGES(id)                                                                   \
    KERNEL(one_floats_##id, multiply_floats, id, .rows = 1, .panels = MAX_VECTORS / PARTS, \
           .least_calls = 1)                                                               \
    KERNEL(few_floats_##id, multiply_floats, id, A_FEW_ROWS(WIDE))                         \
    KERNEL(unpack_floats_##id, unpack_floats, id, .panels = WIDE)                          \
    static const matmul_stages float_stages_##id = {                                       \
        COMMON_STAGES, .one = one_floats_##id, .few = few_floats_##id,                     \
        .many = TK_##id == TK_F32 ? many_packed_floats : many_floats,                      \
        .unpack = TK_##id == TK_F32 ? NULL : unpack_floats_##id};

/* ---- The stages of each family of formats, and their rows of the table ---- */

#define ROW(id, sum, stages, shape) \
    {MATMUL_KEY(TK_LAYOUT_##id, sum), &tk_matmul_driver, &(stages), &(shape).many},
#define BLOCK_ROW(id, like) ROW(id, BLOCK_SUMS, block_stages_##id, block_geometry_##like)

#define STAGES_OF_FLOATS(id, like) FLOAT_STAGES(id)
#define STAGES_OF_ROWS BLOCK_STAGES
#define STAGES_OF_BLOCKS BLOCK_STAGES
#define STAGES_OF_K_QUANT(id, like) BLOCK_STAGES(id, like) SUPERBLOCK_STAGES(id)
#define STAGES_OF_GROUPS(id, like)

#define ROWS_OF_FLOATS(id, like) ROW(id, FLOAT_SUM, float_stages_##id, float_geometry)
#define ROWS_OF_ROWS(id, like) \
    ROW(id, INTEGER_SUM, integer_stages, integer_geometry) BLOCK_ROW(id, like)
#define ROWS_OF_BLOCKS BLOCK_ROW
#define ROWS_OF_K_QUANT(id, like) \
    ROW(id, SUPERBLOCK_SUMS, superblock_stages_##id, superblock_geometry) BLOCK_ROW(id, like)
#define ROWS_OF_GROUPS(id, like) ROW(id, BLOCK_SUMS, block_stages_##like, block_geometry_##like)

#define STAGES(id, name, family, sources, like, ...) STAGES_OF_##family(id, like)
EACH_FORMAT(STAGES)

#define TABLE_ROWS(id, name, family, sources, like, ...) ROWS_OF_##family(id, like)
static const kernel kernels[] = {EACH_FORMAT(TABLE_ROWS)};

const kernel_table FOR_TARGET(matmul) = {MATMUL_KEY(63, 3), kernels, COUNT_OF(kernels)};

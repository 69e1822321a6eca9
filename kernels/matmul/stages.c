/* matmul's stages: each target's register tiles, and the table from keys to them. */
#define COMPACT_IF_PORTABLE
#include "kernels/matmul/block_sums.h"
#include "kernels/matmul/epilogue.h"
#include "kernels/matmul/float_sum.h"
#include "kernels/matmul/integer_sum.h"
#include "kernels/matmul/superblock_sums.h"

/* The kernels for several rows of codes take them in pairs where there is a matrix instruction. */
#ifdef HAVE_MMLA
#include "kernels/matmul/pair_sums.h"
#define MULTIPLY(sums) multiply_paired_##sums
enum { IN_PAIRS = true };
#else
#define MULTIPLY(sums) multiply_##sums
enum { IN_PAIRS = false, LONGEST_CHUNK = 0 };
#endif
#define ROWS_OR_PAIRS(rows) (IN_PAIRS ? MAX_KERNEL_ROWS : (rows))

/* ---- Register tiles ---- */

/* The panels across a tile of four vectors, or of two where there are only 16 registers. */
enum { WIDE = VECTOR_BYTES == 64 ? 4 : 1, NARROW = VECTOR_BYTES == 64 ? 2 : 1 };

/* The rows of the kernels that read packed weights. Where a tile of six fits the registers, up to
 * three calls decode the weights for less than it takes to unpack them and load them again. Where
 * other units decode while the dot products run, many more do. */
enum { FEW_ROWS = 4 };
#if defined(HAVE_DOT4) && VECTOR_BYTES == 64
enum { SEVERAL_ROWS = 6, MOST_PACKED_ROWS = 2 * SEVERAL_ROWS + FEW_ROWS, MOST_HIDDEN_ROWS = 64 };
#else
enum { SEVERAL_ROWS = ROWS_OR_PAIRS(FEW_ROWS), MOST_PACKED_ROWS = 2 * SEVERAL_ROWS };
enum { MOST_HIDDEN_ROWS = MOST_PACKED_ROWS + FEW_ROWS };
#endif

/* The rows of the kernels for many. With 32 registers, three leave room for the float sums beside
 * the integer ones, which saves more loads and stores than a taller tile would. With 16, the float
 * sums stay in L1, and wider codes need registers for sums in both 16 and 32 bits. */
enum { TALL = 6, BLOCK_ROWS = ROWS_OR_PAIRS(VECTOR_REGISTERS == 32 ? 3 : TALL) };
#ifdef HAVE_DOT4
enum { WIDE_CODE_ROWS = BLOCK_ROWS, INTEGER_ROWS = ROWS_OR_PAIRS(INT8_FLIP ? FEW_ROWS : TALL) };
enum { DOT_OPERATIONS = IN_PAIRS ? QUADS / 2 : QUADS };
#else
enum {
    WIDE_CODE_ROWS = VECTOR_REGISTERS == 32 ? 3 : 4,
    INTEGER_ROWS = BLOCK_ROWS,
    DOT_OPERATIONS = 2 * QUADS + 1
};
#endif

/* ---- Completing a prepared row ---- */

static void flip_signs(char *codes, int64_t k_blocks)
{
    for (int64_t i = 0; i * VECTOR_BYTES < round_up(k_blocks, PANEL) * K_BLOCK; i++)
        vu8_store(codes, i, vu8_load(codes, i) ^ 0x80);
}

static void sum_integers(char *codes, int64_t k_blocks, const activations *x)
{
    (void)x;
    header_of(codes)->sum = sum_row(codes, k_blocks);
}

/* ---- The kernels ---- */

extern const float_row_stages FOR_BASE_TARGET(float_rows);
extern const row_quant_stages FOR_BASE_TARGET(f32_quantiser);

#define COMMON_STAGES                                                                     \
    .flip_signs = flip_signs, .write = write_any, .floats = &FOR_BASE_TARGET(float_rows), \
    .quantiser = &FOR_BASE_TARGET(f32_quantiser)
#define GEOMETRY(several, most, hidden)                                            \
    .many.columns = WIDE * PANEL, .few_rows = FEW_ROWS, .several_rows = (several), \
    .most_packed_rows = (most), .most_hidden_rows = (hidden), .longest_chunk = LONGEST_CHUNK
#define DECODING_GEOMETRY(hidden) GEOMETRY(SEVERAL_ROWS, MOST_PACKED_ROWS, hidden)
#define PLAIN_GEOMETRY \
    GEOMETRY(FEW_ROWS, 2 * FEW_ROWS, 2 * FEW_ROWS) /* where there is little to decode */

/* The rest of the arguments are fields of its register tile. */
#define KERNEL(name, body, id, ...)                                      \
    static void name(const product *p)                                   \
    {                                                                    \
        body((register_tile){.layout = TK_LAYOUT_##id, __VA_ARGS__}, p); \
    }
#define ONE_ROW .rows = 1, .panels = WIDE, .least_calls = 1
#define STREAMING .rows = 1, .panels = VECTOR_BYTES > 16 ? STREAMS_OF_ROW : 1, .streams = true
#define STREAMING_OR_ONE(kind) (VECTOR_BYTES > 16 ? streaming_##kind : one_##kind)
#define A_FEW_ROWS(width) .rows = FEW_ROWS, .panels = (width), .least_calls = 1
#define SEVERAL .rows = SEVERAL_ROWS, .panels = NARROW, .least_calls = 1
#define IF_SEVERAL(kernel) ((int)SEVERAL_ROWS > (int)FEW_ROWS ? (kernel) : NULL)
#define MANY_ROWS(count) .rows = (count), .panels = WIDE, .least_calls = 3

/* Block sums. Formats that unpack to the same form share a kernel for many rows. */
#define BLOCK_FORM(id, height, digits, halves, factors)                                 \
    KERNEL(many_blocks_##id, MULTIPLY(blocks), id, MANY_ROWS(height), .unpacked = true) \
    static const matmul_geometry block_geometry_##id = {                                \
        DECODING_GEOMETRY(MOST_HIDDEN_ROWS),                                            \
        .many.rows = (height),                                                          \
        .many.column_bytes = QUAD * ((digits)*QUADS + (factors) + (halves)),            \
        .many.operations = WIDE * PARTS * ((digits)*DOT_OPERATIONS + 1 + (factors)),    \
        .chunk_grain = 1,                                                               \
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

#define BLOCK_STAGES(id, like)                                                                  \
    KERNEL(one_blocks_##id, multiply_blocks, id, ONE_ROW)                                       \
    KERNEL(streaming_blocks_##id, multiply_blocks, id, STREAMING)                               \
    KERNEL(few_blocks_##id, MULTIPLY(blocks), id, A_FEW_ROWS(NARROW))                           \
    KERNEL(several_blocks_##id, MULTIPLY(blocks), id, SEVERAL)                                  \
    KERNEL(unpack_blocks_##id, unpack_blocks, id, .panels = WIDE)                               \
    static void sum_blocks_##id(char *codes, int64_t k_blocks, const activations *x)            \
    {                                                                                           \
        sum_blocks(TK_LAYOUT_##id, codes, k_blocks, x);                                         \
    }                                                                                           \
    static const matmul_stages block_stages_##id = {COMMON_STAGES,                              \
                                                    .one = one_blocks_##id,                     \
                                                    .streaming = STREAMING_OR_ONE(blocks_##id), \
                                                    .few = few_blocks_##id,                     \
                                                    .several = IF_SEVERAL(several_blocks_##id), \
                                                    .many = many_blocks_##like,                 \
                                                    .unpack = unpack_blocks_##id,               \
                                                    .sum_codes = sum_blocks_##id};
BLOCK_STAGES(INT4_F32, INT4_F32)

/* Superblock sums. A k_block has at most four lines of factors. With its scales folded in, a tile
 * has no sums but the totals, and can be tall. */
#define SUPERBLOCK_FORM(name, height, operations_for_factors, hidden)                  \
    static const matmul_geometry name = {                                              \
        DECODING_GEOMETRY(hidden),                                                     \
        .many.rows = (height),                                                         \
        .many.column_bytes = QUAD * (QUADS + 4),                                       \
        .many.operations = WIDE * PARTS * (DOT_OPERATIONS + (operations_for_factors)), \
        .chunk_grain = SUPERBLOCK_K_BLOCKS,                                            \
        .sums_bytes = sizeof(superblock_sums) / SUPERBLOCK_K_BLOCKS};
enum { RUN_ROWS = ROWS_OR_PAIRS(VECTOR_REGISTERS == 32 ? 3 : 4) };
#ifdef HAVE_DOT4
enum { FOLDED_ROWS = ROWS_OR_PAIRS(TALL) };
#else
enum { FOLDED_ROWS = RUN_ROWS }; /* it folds nothing */
#endif
SUPERBLOCK_FORM(run_geometry, RUN_ROWS, 2, MOST_HIDDEN_ROWS)
SUPERBLOCK_FORM(folded_geometry, FOLDED_ROWS, 1, MOST_PACKED_ROWS)

#define SUPERBLOCK_STAGES(id, height)                                                             \
    KERNEL(one_superblocks_##id, multiply_superblocks, id, ONE_ROW)                               \
    KERNEL(streaming_superblocks_##id, multiply_superblocks, id, STREAMING)                       \
    KERNEL(few_superblocks_##id, MULTIPLY(superblocks), id, A_FEW_ROWS(NARROW))                   \
    KERNEL(many_superblocks_##id, MULTIPLY(superblocks), id, MANY_ROWS(height), .unpacked = true) \
    KERNEL(several_superblocks_##id, MULTIPLY(superblocks), id, SEVERAL)                          \
    KERNEL(unpack_superblocks_##id, unpack_superblocks, id, .panels = WIDE, .unpacked = true)     \
    static void sum_superblocks_##id(char *codes, int64_t k_blocks, const activations *x)         \
    {                                                                                             \
        sum_superblocks(TK_LAYOUT_##id, codes, k_blocks, x);                                      \
    }                                                                                             \
    static const matmul_stages superblock_stages_##id = {                                         \
        COMMON_STAGES,                                                                            \
        .one = one_superblocks_##id,                                                              \
        .streaming = STREAMING_OR_ONE(superblocks_##id),                                          \
        .few = few_superblocks_##id,                                                              \
        .several = IF_SEVERAL(several_superblocks_##id),                                          \
        .many = many_superblocks_##id,                                                            \
        .unpack = unpack_superblocks_##id,                                                        \
        .sum_codes = sum_superblocks_##id};

/* The integer sum. Where the instruction takes packed int8 as it is, that is as good as unpacked.
 */
enum { UNPACKS_INT8 = DIGITS_OF_8_BITS > 1 || INT8_FLIP || IN_PAIRS };
KERNEL(one_integers, multiply_integers, INT8, ONE_ROW)
KERNEL(streaming_integers, multiply_integers, INT8, STREAMING)
KERNEL(few_integers, MULTIPLY(integers), INT8, A_FEW_ROWS(UNPACKS_INT8 ? NARROW : WIDE))
KERNEL(many_integers, MULTIPLY(integers), INT8, .rows = INTEGER_ROWS, .panels = WIDE,
       .least_calls = 2, .unpacked = UNPACKS_INT8)
KERNEL(unpack_int8, unpack_integers, INT8, .panels = WIDE)
static const matmul_stages integer_stages = {COMMON_STAGES,
                                             .one = one_integers,
                                             .streaming = STREAMING_OR_ONE(integers),
                                             .few = few_integers,
                                             .many = many_integers,
                                             .unpack = UNPACKS_INT8 ? unpack_int8 : NULL,
                                             .sum_codes = sum_integers,
                                             .convert = convert_integers};
static const matmul_geometry integer_geometry = {
    PLAIN_GEOMETRY, .many.rows = INTEGER_ROWS, .many.column_bytes = DIGITS_OF_8_BITS * K_BLOCK,
    .many.operations = WIDE * PARTS * DIGITS_OF_8_BITS * DOT_OPERATIONS, .chunk_grain = 1};

/* The float sum. f32 needs no unpacking. */
KERNEL(many_floats, multiply_floats, F32, MANY_ROWS(TALL), .unpacked = true)
KERNEL(many_packed_floats, multiply_floats, F32, MANY_ROWS(TALL))
static const matmul_geometry float_geometry = {
    PLAIN_GEOMETRY, .many.rows = TALL, .many.column_bytes = 4 * K_BLOCK,
    .many.operations = WIDE * PARTS * K_BLOCK, .chunk_grain = FLOAT_SPAN};

#define FLOAT_STAGES(id)                                                                   \
    KERNEL(one_floats_##id, multiply_floats, id, .rows = 1, .panels = MAX_VECTORS / PARTS, \
           .least_calls = 1)                                                               \
    KERNEL(streaming_floats_##id, multiply_floats, id, STREAMING)                          \
    KERNEL(few_floats_##id, multiply_floats, id, A_FEW_ROWS(WIDE))                         \
    KERNEL(unpack_floats_##id, unpack_floats, id, .panels = WIDE)                          \
    static const matmul_stages float_stages_##id = {                                       \
        COMMON_STAGES,                                                                     \
        .one = one_floats_##id,                                                            \
        .streaming = STREAMING_OR_ONE(floats_##id),                                        \
        .few = few_floats_##id,                                                            \
        .many = TK_##id == TK_F32 ? many_packed_floats : many_floats,                      \
        .unpack = TK_##id == TK_F32 ? NULL : unpack_floats_##id};

/* ---- The stages of each family of formats, and their rows of the table ---- */

#define ROW(id, sum, stages, shape) \
    {MATMUL_KEY(TK_LAYOUT_##id, sum), &tk_matmul_driver, &(stages), &(shape).many},
#define SUPERBLOCK_ROW(id, shape) ROW(id, SUPERBLOCK_SUMS, superblock_stages_##id, shape)
#define BLOCK_ROW(id, like) ROW(id, BLOCK_SUMS, block_stages_##id, block_geometry_##like)

#define STAGES_OF_FLOATS(id, like) FLOAT_STAGES(id)
#define STAGES_OF_ROWS BLOCK_STAGES
#define STAGES_OF_BLOCKS BLOCK_STAGES
#define STAGES_OF_K_QUANT(id, like) BLOCK_STAGES(id, like) SUPERBLOCK_STAGES(id, RUN_ROWS)
#define STAGES_OF_SMALL_K_QUANT(id, like) BLOCK_STAGES(id, like) SUPERBLOCK_STAGES(id, FOLDED_ROWS)
#define STAGES_OF_GROUPS(id, like)

#define ROWS_OF_FLOATS(id, like) ROW(id, FLOAT_SUM, float_stages_##id, float_geometry)
#define ROWS_OF_ROWS(id, like) \
    ROW(id, INTEGER_SUM, integer_stages, integer_geometry) BLOCK_ROW(id, like)
#define ROWS_OF_BLOCKS BLOCK_ROW
#define ROWS_OF_K_QUANT(id, like) SUPERBLOCK_ROW(id, run_geometry) BLOCK_ROW(id, like)
#define ROWS_OF_SMALL_K_QUANT(id, like) SUPERBLOCK_ROW(id, folded_geometry) BLOCK_ROW(id, like)
#define ROWS_OF_GROUPS(id, like) ROW(id, BLOCK_SUMS, block_stages_##like, block_geometry_##like)

#define STAGES(id, name, family, sources, like, ...) STAGES_OF_##family(id, like)
EACH_FORMAT(STAGES)

#define TABLE_ROWS(id, name, family, sources, like, ...) ROWS_OF_##family(id, like)
static const kernel kernels[] = {EACH_FORMAT(TABLE_ROWS)};

const kernel_table FOR_TARGET(matmul) = {MATMUL_KEY(63, 3), kernels, COUNT_OF(kernels)};

/* matrix_diag's stages, and the table from its keys to them. */
#include "kernels/matrix_diag/matrix_diag_stages.h"

#include "kernels/shared/short_rows/repeat.h"

/* Runs the body for each row of a run, with `x` its element, `y` its start and `i` its number. */
#define EACH_ROW(t, run, ...)                                                                  \
    do {                                                                                       \
        const int64_t n_ = (t)->n, x_stride_ = (t)->x_stride, row_stride_ = (t)->row_stride;   \
        const diag_run run_ = *(run);                                                          \
        int64_t x_at_ = 0, y_at_ = 0;                                                          \
        for (int64_t left_ = run_.rows, i = run_.first; left_ > 0; i = 0) {                    \
            const int64_t end_ = min64(n_, i + left_);                                         \
            for (left_ -= end_ - i; i < end_; i++, x_at_ += x_stride_, y_at_ += row_stride_) { \
                const char *x = run_.x + x_at_;                                                \
                char *y = run_.y + y_at_;                                                      \
                __VA_ARGS__                                                                    \
            }                                                                                  \
            x_at_ += run_.x_matrix_stride - n_ * x_stride_;                                    \
            y_at_ += run_.y_matrix_stride - n_ * row_stride_;                                  \
        }                                                                                      \
    } while (0)

INLINE void elements(size_t size, const diag_tiling *t, const diag_run *run)
{
    const int64_t n = t->n, column_stride = t->column_stride;
    EACH_ROW (t, run, {
        for (int64_t column = 0; column < n; column++)
            memset(y + column * column_stride, 0, size);
        memcpy(y + i * column_stride, x, size);
    })
        ;
}

INLINE void diagonal(size_t size, const diag_tiling *t, const diag_run *run)
{
    EACH_ROW (t, run, memcpy(y + i * (int64_t)size, x, size);)
        ;
}

enum { LINE_VECTORS = CACHE_LINE / VECTOR_BYTES };

INLINE void clear_line(char *line, bool streaming)
{
    UNROLLED
    for (int k = 0; k < LINE_VECTORS; k++)
        vu8_put(line, k, vu8_splat(0), streaming);
}

/* For rows of a few lines, each gets its element while the next lines are on their way. */
INLINE void rows_of(size_t size, int64_t row_bytes, const diag_tiling *t, const diag_run *run)
{
    EACH_ROW (t, run, {
        for (int64_t at = 0; at < row_bytes - CACHE_LINE; at += CACHE_LINE)
            clear_line(y + at, false);
        clear_line(y + row_bytes - CACHE_LINE, false);
        memcpy(y + i * (int64_t)size, x, size);
    })
        ;
}

INLINE void rows(size_t size, const diag_tiling *t, const diag_run *run)
{
    const int64_t row_bytes = t->n * (int64_t)size;
    if (row_bytes == CACHE_LINE)
        rows_of(size, CACHE_LINE, t, run);
    else
        rows_of(size, row_bytes, t, run);
}

/* ---- Streaming: each line is finished in registers, and written once ---- */

/* The line in hand. `at` is from the run's start, and on a line's edge; so at first it may be
 * negative. */
typedef struct line {
    vu8 vectors[LINE_VECTORS];
    int64_t at;
} line;

/* Writes the part of the line that is within the run, and the lines of zeros that end by `place`.
 */
INLINE void advance(line *l, char *run, int64_t run_bytes, int64_t place)
{
    const bool whole = l->at >= 0 && l->at + CACHE_LINE <= run_bytes;
    vu8 edge[LINE_VECTORS];
    UNROLLED
    for (int k = 0; k < LINE_VECTORS; k++) {
        if (__builtin_expect(whole, 1))
            vu8_put(run + l->at, k, l->vectors[k], true);
        else
            edge[k] = l->vectors[k];
        l->vectors[k] = vu8_splat(0);
    }
    const int64_t first = max64(l->at, 0);
    if (__builtin_expect(!whole, 0))
        memcpy(run + first, (const char *)edge + (first - l->at),
               (size_t)(min64(l->at + CACHE_LINE, run_bytes) - first));
    for (l->at += CACHE_LINE; l->at + CACHE_LINE <= place; l->at += CACHE_LINE)
        clear_line(run + l->at, true);
}

/* The run starts on a multiple of its element's size, so no element is in two lines. */
INLINE void streamed(size_t size, const diag_tiling *t, const diag_run *run)
{
    char window[2 * CACHE_LINE] = {0}; /* slides over a line, to keep one element of it */
    memset(window + CACHE_LINE, 0xFF, size);
    char *start = run->y;
    const int64_t bytes = run->rows * t->row_stride;
    line l = {.at = -(int64_t)((uintptr_t)start % CACHE_LINE)};
    EACH_ROW (t, run, {
        const int64_t place = y - start + i * (int64_t)size;
        if (place >= l.at + CACHE_LINE)
            advance(&l, start, bytes, place);
        const vu8 element = splat_element((int64_t)size, x);
        UNROLLED
        for (int k = 0; k < LINE_VECTORS; k++)
            l.vectors[k] |= element & vu8_load(window + CACHE_LINE - (place - l.at), k);
    })
        ;
    while (l.at < bytes)
        advance(&l, start, bytes, bytes);
}

/* ---- Short rows ---- */

/* A vector of x becomes n of y. */
INLINE void packed_rows(const diag_tiling *t, diag_run run, const diag_pattern *restrict pattern)
{
    const int64_t n = t->n;
    const int64_t matrix_bytes = n * n * t->element_bytes, stride = n * VECTOR_BYTES % matrix_bytes;
    const bool streaming = t->streaming && (uintptr_t)run.y % VECTOR_BYTES == 0;
    const int64_t x_bytes = run.rows * t->element_bytes;
    int64_t phase = 0; /* where in a matrix the next vector of y starts */
    spare room;
    EACH_STEP_ONCE(s, x_bytes, VECTOR_BYTES, {
        const vu8 source = vu8_load(step_source(&room, run.x, 1, s), 0);
        char *to = run.y + s.at * n;
        _Pragma("GCC unroll 4") for (int64_t k = 0; k < n; k++)
        {
            const vu8 v =
                repeated(&pattern->repeats, source, k) & vu8_load(pattern->mask + phase, k);
            if (!s.partial)
                vu8_put(to, k, v, streaming);
            else if (k * VECTOR_BYTES < s.count * n)
                tail_store(to + k * VECTOR_BYTES, &v,
                           min64(VECTOR_BYTES, s.count * n - k * VECTOR_BYTES));
        }
        phase += stride - (phase + stride >= matrix_bytes ? matrix_bytes : 0);
    });
}

/* Where a vector of x is whole matrices, and n is a small power of two, each vector of y is one
 * shuffle of 16 bytes of x. Takes whole vectors from the front of the run. */
INLINE void packed_matrices(int64_t n, const diag_tiling *t, diag_run *run,
                            const diag_pattern *pattern)
{
    vu8 places, picks[8];
    for (int i = 0; i < VECTOR_BYTES; i++)
        places[i] = (uint8_t)(i % 16);
    UNROLLED
    for (int k = 0; k < n; k++)
        picks[k] = SELECT(vu8, vu8_load(pattern->mask, k), repeated(&pattern->repeats, places, k),
                          vu8_splat(0x80));

    const bool streaming = t->streaming && (uintptr_t)run->y % VECTOR_BYTES == 0;
    const int64_t bytes = run->rows * t->element_bytes / VECTOR_BYTES * VECTOR_BYTES;
    const char *x = run->x;
    char *y = run->y;
    for (const char *end = x + bytes; x < end; x += VECTOR_BYTES, y += n * VECTOR_BYTES) {
        UNROLLED
        for (int k = 0; k < n; k++)
            vu8_put(y, k,
                    vu8_shuffle(vu8_load_groups(x + k * VECTOR_BYTES / n / 16 * 16), picks[k]),
                    streaming);
    }
    run->x = x;
    run->y = y;
    run->rows -= bytes / t->element_bytes;
}

static void packed(const diag_tiling *t, const diag_run *run, const diag_pattern *pattern)
{
    diag_run rest = *run;
    if (t->n * t->element_bytes <= VECTOR_BYTES && t->n * 16 >= VECTOR_BYTES) {
        if (t->n == 2)
            packed_matrices(2, t, &rest, pattern);
        else if (t->n == 4)
            packed_matrices(4, t, &rest, pattern);
        else if (t->n == 8)
            packed_matrices(8, t, &rest, pattern);
    }
    packed_rows(t, rest, pattern);
}

/* ---- One list makes both the functions and the table's rows ---- */

#define EACH_SIZE(X) X(1) X(2) X(4) X(8) X(16)

#define STAGE(name, size)                                                \
    static void name##_##size(const diag_tiling *t, const diag_run *run) \
    {                                                                    \
        name(size, t, run);                                              \
    }
#define STAGES(size) \
    STAGE(elements, size) STAGE(diagonal, size) STAGE(rows, size) STAGE(streamed, size)
EACH_SIZE(STAGES)

#define ROW(size)                                                                         \
    {DIAG_KEY(size), &tk_matrix_diag_driver,                                              \
     &(const diag_stages){elements_##size, diagonal_##size, rows_##size, streamed_##size, \
                          packed}},
static const kernel kernels[] = {EACH_SIZE(ROW)};

const kernel_table FOR_TARGET(matrix_diag) = {DIAG_KEY(31), kernels, COUNT_OF(kernels)};

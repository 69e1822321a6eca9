/* matrix_diag's stages, and the table from its keys to them. */
#include "kernels/matrix_diag.h"

#include "kernels/stages/repeat.h"

/* Runs the body for each row of a run, with `x` its element, `y` its start and `i` its number. */
#define EACH_ROW(t, run, ...)                                                              \
    do {                                                                                   \
        const int64_t n_ = (t)->n, x_step_ = (t)->x_step, row_step_ = (t)->row_step;       \
        const diag_run run_ = *(run);                                                      \
        int64_t x_at_ = 0, y_at_ = 0;                                                      \
        for (int64_t left_ = run_.rows, i = run_.first; left_ > 0; i = 0) {                \
            const int64_t end_ = min64(n_, i + left_);                                     \
            for (left_ -= end_ - i; i < end_; i++, x_at_ += x_step_, y_at_ += row_step_) { \
                const char *x = run_.x + x_at_;                                            \
                char *y = run_.y + y_at_;                                                  \
                __VA_ARGS__                                                                \
            }                                                                              \
            x_at_ += run_.x_matrix_step - n_ * x_step_;                                    \
            y_at_ += run_.y_matrix_step - n_ * row_step_;                                  \
        }                                                                                  \
    } while (0)

INLINE void elements(size_t size, const diag_tiling *t, const diag_run *run)
{
    const int64_t n = t->n, column_step = t->column_step;
    EACH_ROW(t, run, {
        for (int64_t column = 0; column < n; column++)
            memset(y + column * column_step, 0, size);
        memcpy(y + i * column_step, x, size);
    });
}

INLINE void diagonal(size_t size, const diag_tiling *t, const diag_run *run)
{
    EACH_ROW(t, run, memcpy(y + i * (int64_t)size, x, size););
}

/* ---- Streaming: each line is finished before it is written, once ---- */

/* The line in hand, and the next one for an element that straddles the two. */
typedef struct window {
    _Alignas(CACHE_LINE) char bytes[2 * CACHE_LINE];
    int64_t at; /* where it starts, from the run's start: on a line's edge, so negative at first */
    bool spills;
} window;

enum { LINE_VECTORS = CACHE_LINE / VECTOR_BYTES };

/* Writes the part of the line in hand that is within the run, and moves on by a line. */
INLINE void flush(window *w, char *run, int64_t run_bytes)
{
    const int64_t first = max64(w->at, 0), end = min64(w->at + CACHE_LINE, run_bytes);
    if (__builtin_expect(end - first < CACHE_LINE, 0))
        memcpy(run + first, w->bytes + (first - w->at), (size_t)(end - first));
    UNROLLED
    for (int i = 0; i < LINE_VECTORS; i++) {
        if (end - first == CACHE_LINE)
            vu8_put(run + first, i, vu8_load(w->bytes, i), true);
        vu8_store(w->bytes, i, vu8_load(w->bytes, LINE_VECTORS + i));
        vu8_store(w->bytes, LINE_VECTORS + i, vu8_splat(0));
    }
    w->at += CACHE_LINE;
}

/* Writes every line that ends by `place`. */
INLINE void advance(window *w, char *run, int64_t run_bytes, int64_t place)
{
    for (int dirty = 1 + w->spills; dirty > 0 && w->at + CACHE_LINE <= place; dirty--)
        flush(w, run, run_bytes);
    int64_t at = w->at;
    for (; at + CACHE_LINE <= place; at += CACHE_LINE) {
        UNROLLED
        for (int i = 0; i < LINE_VECTORS; i++)
            vu8_put(run + at, i, vu8_splat(0), true);
    }
    w->at = at;
}

INLINE void streamed(size_t size, const diag_tiling *t, const diag_run *run)
{
    char *start = run->y;
    const int64_t bytes = run->rows * t->row_step;
    window w = {.at = -(int64_t)((uintptr_t)start % CACHE_LINE),
                .spills = (uintptr_t)start % size != 0};
    EACH_ROW(t, run, {
        const int64_t place = y - start + i * (int64_t)size;
        advance(&w, start, bytes, place);
        memcpy(w.bytes + (place - w.at), x, size);
    });
    advance(&w, start, bytes, bytes);
    if (w.at < bytes)
        flush(&w, start, bytes);
}

/* ---- Short rows ---- */

/* A vector of x becomes n of y. Where that is a whole number of matrices for small n, the compiler
 * is told n, and keeps the shuffles and masks in registers. */
INLINE void packed_rows(int64_t n, bool periodic, const diag_tiling *t, diag_run run,
                        const diag_pattern *restrict pattern)
{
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
        if (!periodic)
            phase += stride - (phase + stride >= matrix_bytes ? matrix_bytes : 0);
    });
}

static void packed(const diag_tiling *t, const diag_run *run, const diag_pattern *pattern)
{
    const bool periodic = t->n * t->element_bytes <= VECTOR_BYTES;
    if (periodic && t->n == 2)
        packed_rows(2, true, t, *run, pattern);
    else if (periodic && t->n == 4)
        packed_rows(4, true, t, *run, pattern);
    else
        packed_rows(t->n, false, t, *run, pattern);
}

/* ---- One list makes both the functions and the table's rows ---- */

#define EACH_SIZE(X) X(1) X(2) X(4) X(8) X(16)

#define STAGE(name, size)                                                \
    static void name##_##size(const diag_tiling *t, const diag_run *run) \
    {                                                                    \
        name(size, t, run);                                              \
    }
#define STAGES(size) STAGE(elements, size) STAGE(diagonal, size) STAGE(streamed, size)
EACH_SIZE(STAGES)

#define ROW(size)                            \
    {DIAG_KEY(size), &tk_matrix_diag_driver, \
     &(const diag_stages){elements_##size, diagonal_##size, streamed_##size, packed}},
static const kernel kernels[] = {EACH_SIZE(ROW)};

const kernel_table FOR_TARGET(matrix_diag) = {DIAG_KEY(31), kernels, COUNT_OF(kernels)};

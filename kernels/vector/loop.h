/* The loop that every stage shares. A stage writes the arithmetic of one step once, and gets the
 * unrolling and the tail from here, so that a tail cannot differ from the body. */
#ifndef KERNELS_VECTOR_LOOP_H
#define KERNELS_VECTOR_LOOP_H

#include "kernels/kernel.h"
#include "kernels/simd/simd.h"
#include "kernels/vector/factors.h"
#include "kernels/vector/prefetch.h"

/* The usual step: four vectors of f32, which quantise to one vector of bytes. */
enum { STEP = 4 * LANES };

typedef struct step {
    int64_t at;    /* its first element */
    int64_t count; /* its elements */
    int64_t whole; /* those of a whole step; a constant */
    bool partial;  /* count < whole; a constant in each copy of the body */
} step;

/* Runs the body for steps `s` that cover `total` elements exactly once. */
#define EACH_STEP_ONCE(s, total, length, ...)                \
    do {                                                     \
        int64_t at_ = 0;                                     \
        for (; at_ + (length) <= (total); at_ += (length)) { \
            const step s = {at_, length, length, false};     \
            __VA_ARGS__                                      \
        }                                                    \
        if (at_ < (total)) {                                 \
            const step s = {at_, (total)-at_, length, true}; \
            __VA_ARGS__                                      \
        }                                                    \
    } while (0)

/* The same for a body that may be repeated on an element. The last step moves back over the one
 * before it, so that only a run shorter than a step is ever partial. */
#define EACH_STEP(s, total, length, ...)                         \
    do {                                                         \
        const int64_t last_ = (total) - (length);                \
        if (last_ >= 0) {                                        \
            for (int64_t at_ = 0;; at_ = last_) {                \
                do {                                             \
                    const step s = {at_, length, length, false}; \
                    __VA_ARGS__                                  \
                } while ((at_ += (length)) <= last_);            \
                if (at_ >= (total))                              \
                    break;                                       \
            }                                                    \
        } else if ((total) > 0) {                                \
            const step s = {0, total, length, true};             \
            __VA_ARGS__                                          \
        }                                                        \
    } while (0)

/* Room for one operand of a partial step, of up to a pair of f32 for each element. */
typedef struct spare {
    vu8 vectors[8];
} spare;

/* Where a step can read whole vectors of an operand, whose elements are `size` bytes and start at
 * `first`: there, or in a copy that is padded with zeros. */
INLINE const void *step_read(spare *room, const void *first, int64_t size, step s)
{
    if (!s.partial)
        return first;
    tail_load(room->vectors, (int)ceil_div(s.whole * size, VECTOR_BYTES), first, s.count * size);
    return room;
}

/* The same, given the start of the operand's run. */
INLINE const void *step_source(spare *room, const void *run, int64_t size, step s)
{
    return step_read(room, (const char *)run + s.at * size, size, s);
}

INLINE const void *step_factors(spare *room, factors f, step s)
{
    return step_read(room, f.values + (s.at & f.wrap), 4, s);
}

/* Writes a step's results, of `size` bytes each, to their place in a run. */
INLINE void step_write(void *run, const vu8 *vectors, int64_t size, step s, bool streaming)
{
    char *to = (char *)run + s.at * size;
    if (s.partial) {
        tail_store(to, vectors, s.count * size);
        return;
    }
    UNROLLED
    for (int64_t i = 0; i < s.whole * size / VECTOR_BYTES; i++)
        vu8_put(to, i, vectors[i], streaming);
}

/* Streaming stores must be aligned, and are slow on a line that also gets ordinary ones. */
INLINE bool whole_lines(const void *run, int64_t bytes)
{
    return ((uintptr_t)run | (uintptr_t)bytes) % CACHE_LINE == 0;
}

/* prefetch_span for a constant number of bytes, with no loop. */
INLINE void prefetch(prefetch_kind kind, const void *from, int64_t ahead, int64_t bytes)
{
    UNROLLED
    for (int64_t at = 0; at < bytes; at += CACHE_LINE)
        prefetch_line(kind, from, ahead + at);
}

enum { OUTPUT_PREFETCH_BYTES = 4096 };

/* step_write for a long output, which is seldom in the cache. Its lines have to be read before
 * ordinary stores can land, and stores wait in order. */
INLINE void step_write_ahead(void *run, const vu8 *vectors, int64_t size, step s, bool streaming)
{
    if (__builtin_expect(!streaming, 1))
        prefetch(TO_L2, (char *)run + s.at * size, OUTPUT_PREFETCH_BYTES, s.whole * size);
    step_write(run, vectors, size, s, streaming);
}

#endif

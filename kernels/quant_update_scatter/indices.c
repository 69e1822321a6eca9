#include "kernels/quant_update_scatter/indices.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/shared/hash.h"

static tk_status refuse_index(const scatter_tiling *t, int64_t update, destination p,
                              tk_error *error)
{
    const char *second = t->names_batch ? ", 1" : "";
    if (p.batch < 0 || p.batch >= t->batches)
        return FAIL(error, TK_ERROR_INDEX,
                    "indices[%" PRId64 ", 0] is %" PRId64 ", but var has %" PRId64 " batches",
                    update, p.batch, t->batches);
    if (p.offset < 0)
        return FAIL(error, TK_ERROR_INDEX,
                    "indices[%" PRId64 "%s] is %" PRId64 ", but no offset may be negative", update,
                    second, p.offset);
    return FAIL(error, TK_ERROR_INDEX,
                "indices[%" PRId64 "%s] is %" PRId64 ", but %" PRId64
                " update%s from there pass%s the end of axis %" PRId64 " (length %" PRId64 ")",
                update, second, p.offset, t->positions, t->positions == 1 ? "" : "s",
                t->positions == 1 ? "es" : "", t->axis, t->axis_length);
}

/* With the batches laid end to end, updates are intervals of one length. Each is filed in a hash
 * table under its start divided by that length, so that one which meets it is in the same bucket or
 * a neighbour. Indices that crowd the table count as colliding, which is safe and keeps this
 * linear. */
typedef struct intervals {
    int64_t *starts; /* -1 in an empty slot */
    uint64_t slots;
    int64_t length, probes_left;
} intervals;

/* The empty slot that ends a bucket's chain, or NULL if an interval on the way meets this one. */
static inline int64_t *search(intervals *table, int64_t bucket, int64_t start)
{
    uint64_t slot = hash_to_slot((uint64_t)bucket, table->slots);
    for (; table->starts[slot] >= 0; slot = slot + 1 < table->slots ? slot + 1 : 0)
        if (llabs(table->starts[slot] - start) < table->length || --table->probes_left < 0)
            return NULL;
    return &table->starts[slot];
}

/* Negative for an update that is skipped. */
static inline int64_t start_of(const call *c, int64_t update)
{
    const scatter_tiling *t = tiling_of(c);
    if (t->paged)
        return slot_of(c, update);
    const destination p = destination_of(c, update);
    return p.batch * t->axis_length + p.offset;
}

static bool updates_collide(const call *c)
{
    const scatter_tiling *t = tiling_of(c);
    intervals table = {(int64_t *)c->workspace, 2 * (uint64_t)t->updates, t->positions,
                       16 * t->updates + 64};
    memset(table.starts, 0xFF, table.slots * sizeof *table.starts);
    for (int64_t update = 0; update < t->updates; update++) {
        const int64_t start = start_of(c, update);
        if (start < 0)
            continue;
        const int64_t bucket = table.length > 1 ? start / table.length : start;
        int64_t *slot = search(&table, bucket, start);
        if (!slot || (table.length > 1 &&
                      !(search(&table, bucket - 1, start) && search(&table, bucket + 1, start))))
            return true;
        *slot = start;
    }
    return false;
}

static tk_status check_offsets(const call *c, tk_error *error)
{
    const scatter_tiling *t = tiling_of(c);
    const uint64_t last_offset = (uint64_t)(t->axis_length - t->positions);
    for (int64_t update = 0; update < t->updates; update++) {
        const destination p = destination_of(c, update);
        if ((uint64_t)p.batch >= (uint64_t)t->batches || (uint64_t)p.offset > last_offset)
            return refuse_index(t, update, p, error);
    }
    return TK_OK;
}

static tk_status check_slots(const call *c, tk_error *error)
{
    const scatter_tiling *t = tiling_of(c);
    const int64_t slots = t->batches * t->axis_length;
    for (int64_t token = 0; token < t->updates; token++)
        if (slot_of(c, token) >= slots)
            return FAIL(error, TK_ERROR_INDEX,
                        "indices[%" PRId64 "] is %" PRId64 ", but var has %" PRId64
                        " slots: %" PRId64 " pages of %" PRId64,
                        token, slot_of(c, token), slots, t->batches, t->axis_length);
    return TK_OK;
}

tk_status tk_check_indices(call *c, tk_error *error)
{
    const scatter_tiling *t = tiling_of(c);
    TRY(t->paged ? check_slots(c, error) : check_offsets(c, error));
    c->in_order = (t->names_batch || t->paged) && c->plan->blocks > 1 && !t->assigns_heads &&
                  updates_collide(c);
    return TK_OK;
}

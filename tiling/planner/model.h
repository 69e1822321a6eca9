/* The time that a call is modelled to take, given a split's estimate and a number of blocks. */
#ifndef TILING_PLANNER_MODEL_H
#define TILING_PLANNER_MODEL_H

#include <math.h>

#include "tiling/planner/operator.h"

/* The part of some bytes that a cache misses: none up to half its size, and all from one and a half
 * times that. */
static inline double missed(double bytes, double cache_bytes)
{
    const double part = bytes / cache_bytes - 0.5;
    return part < 0 ? 0 : part < 1 ? part : 1;
}

/* The time to move a call's bytes. If it is `cold`, no cache has them at the start. */
static inline double moving_nanoseconds(const plan *p, const estimate *e, int workers, bool cold)
{
    enum { L3_PER_SOCKET_BANDWIDTH = 4 };
    const budget *b = &p->budget;
    const costs *c = b->costs;
    const double read = (double)p->footprint.bytes_read,
                 written = (double)p->footprint.bytes_written;
    const double past_l2 = missed(read + written, (double)b->l2_bytes * workers),
                 past_l3 = cold ? 1 : past_l2 * missed(read + written, (double)b->l3_bytes);
    const double l2 = 1 / (c->bandwidth.l2 * workers);
    const double bytes = read + written * c->written_byte;
    if (past_l2 == 0 && !cold)
        return (bytes + e->extra_bytes) * l2;
    const double l3 = 1 / fmin(c->bandwidth.l3 * workers, L3_PER_SOCKET_BANDWIDTH * b->bandwidth);
    const double memory = 1 / fmin(c->bandwidth.memory * workers, b->bandwidth);
    const double cached = l2 + (l3 - l2) * past_l2;
    const double warm = cached + (memory - cached) * missed(read + written, (double)b->l3_bytes);
    /* A core may write a byte more cheaply than it reads one, but the socket carries both. */
    return fmax(bytes * (cached + (memory - cached) * past_l3) + e->extra_bytes * warm,
                (read + written) * past_l3 / b->bandwidth);
}

static inline double team_nanoseconds(const estimate *e, const costs *c)
{
    return c->launch + c->barrier * (e->phases - 1);
}

static inline double modelled_nanoseconds(const plan *p, const estimate *e, int blocks, bool cold)
{
    const costs *c = p->budget.costs;
    const int workers = (int)min64(blocks, p->budget.threads);
    double computing = e->nanoseconds, fixed = c->call;
    if (workers > 1) {
        computing += e->shared_nanoseconds * (workers - 1);
        computing *= c->crowding * (double)ceil_div(e->units, workers) / (double)e->units;
        fixed += team_nanoseconds(e, c);
    }
    const double moving = moving_nanoseconds(p, e, workers, cold),
                 longer = computing > moving ? computing : moving;
    return fixed + longer + c->unhidden * (computing + moving - longer);
}

#endif

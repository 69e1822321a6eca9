/* A profile's names and lines. */
#include "dispatch/profile/profile.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/simd/float_state.h"
#include "tilekey/explain.h"

tk_profile *tk_profile_new(int32_t pieces)
{
    enum { MOST_PIECES = 1 << 24 };
    tk_profile *profile = pieces >= 0 && pieces <= MOST_PIECES
                              ? aligned_alloc(_Alignof(tk_profile), sizeof *profile)
                              : NULL;
    if (!profile)
        return NULL;
    memset(profile, 0, offsetof(tk_profile, lines));
    profile->ring_length = pieces;
    return profile;
}

void tk_profile_free(tk_profile *profile)
{
    if (!profile)
        return;
    free(profile->phases.spans);
    for (int i = 0; i < profile->worker_count; i++)
        free(profile->workers[i].spans);
    free(profile);
}

/* ---- Names ---- */

/* The bytes of the printable UTF-8 character that starts here, or 0. */
static int character_bytes(const unsigned char *c)
{
    static const uint32_t least[] = {0, ' ', 0xA0, 0x800, 0x10000};
    const int bytes = *c < 0x7F ? 1 : *c < 0xC0 ? 0 : *c < 0xE0 ? 2 : *c < 0xF0 ? 3 : 4;
    uint32_t code = *c & 0xFFU >> bytes;
    for (int i = 1; i < bytes; i++) {
        if ((c[i] & 0xC0) != 0x80)
            return 0;
        code = code << 6 | (c[i] & 0x3F);
    }
    const bool is_surrogate = code >> 11 == 0xD800 >> 11;
    return code >= least[bytes] && code <= 0x10FFFF && !is_surrogate ? bytes : 0;
}

static void copy_printable(char to[NAME_BYTES], const char *from)
{
    memset(to, 0, NAME_BYTES);
    for (int at = 0; from[at];) {
        const int valid = character_bytes((const unsigned char *)from + at), bytes = valid + !valid;
        if (at + bytes >= NAME_BYTES)
            return;
        memcpy(to + at, valid ? from + at : "?", (size_t)bytes);
        at += bytes;
    }
}

static int find_name(const tk_profile *profile, const void *data)
{
    int i = 0;
    while (i < profile->name_count && profile->named[i] != data)
        i++;
    return i;
}

tk_status tk_profile_name(tk_profile *profile, const void *data, const char *name, tk_error *error)
{
    if (!profile || !name)
        return FAIL(error, TK_ERROR_ARGUMENT, "profile or name is NULL, but both are required");
    const int i = find_name(profile, data);
    if (i == MAX_NAMES)
        return FAIL(error, TK_ERROR_SIZE, "a profile names at most %d addresses", MAX_NAMES);
    profile->name_count += i == profile->name_count;
    profile->named[i] = data;
    copy_printable(profile->names[i], name);
    return TK_OK;
}

/* ---- Lines ---- */

/* The phases of a call share a line. */
static likeness likeness_of(const tk_profile *profile, const step *s, int workers)
{
    const plan *p = s->call.plan;
    likeness like = {p->op, p->key, {0}, p->rank, blocks_of(s), workers, p->budget.isa};
    memcpy(like.shape, p->shape, (size_t)p->rank * sizeof *p->shape);
    EACH_TENSOR (i, p->footprint.used & ~p->footprint.written) {
        const int found = find_name(profile, s->call.buffers[i]);
        if (found < profile->name_count)
            memcpy(like.name, profile->names[found], NAME_BYTES);
    }
    return like;
}

static int find_line(const tk_profile *profile, const likeness *like, int near)
{
    for (int i = 0; i < profile->line_count; i++) {
        const int index = (near + i) % profile->line_count;
        // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
        if (memcmp(&profile->lines[index].like, like, sizeof *like) == 0)
            return index;
    }
    return profile->line_count;
}

static int64_t bytes_moved(const plan *p)
{
    return p->footprint.bytes_read + p->footprint.bytes_written;
}

static memory_level level_of(const plan *p, int threads)
{
    if (p->cold || bytes_moved(p) > p->budget.l3_bytes)
        return IN_MEMORY;
    return bytes_moved(p) > p->budget.l2_bytes * threads ? IN_L3 : IN_L2;
}

/* The first field of such an operator's key. */
static const char *format_of(const plan *p)
{
    return p->cold ? tk_plan_key_field((const tk_plan *)p, 0) : "";
}

int tk_line_of(tk_profile *profile, const step *s, int workers, int near)
{
    const plan *p = s->call.plan;
    likeness like = likeness_of(profile, s, workers);
    int index = find_line(profile, &like, near);
    if (index == profile->line_count && index >= MAX_LINES) {
        like = (likeness){p->op, .rank = -1, .blocks = 1};
        index = find_line(profile, &like, MAX_LINES);
    }
    if (index < profile->line_count)
        return index;
    profile->line_count++;
    profile->lines[index] = like.rank < 0 ? (line){like, "various", "", .has_rates = true}
                                          : (line){like,
                                                   tk_plan_split((const tk_plan *)p),
                                                   format_of(p),
                                                   tuning_key_of(p, p->budget.isa),
                                                   level_of(p, s->repeated ? 1 : workers),
                                                   tk_multiplier_of((const tk_plan *)p)};
    return index;
}

void tk_add_phase(tk_profile *profile, const tk_program *g, const program_phase *phase,
                  const int *lines, const double *times, double nanoseconds)
{
    const int count = (int)range_length(phase->steps);
    double busy = 0;
    for (int i = 0; i < count; i++)
        busy += times[i];
    for (int i = 0; i < count; i++) {
        const step *s = &g->steps[phase->steps.first + i];
        line *l = &profile->lines[lines[i]];
        l->nanoseconds += times[i];
        l->waiting += fmax(0, nanoseconds - busy) * (busy > 0 ? times[i] / busy : 1.0 / count);
        if (s->phase == 0) {
            l->count++;
            l->bytes += (double)bytes_moved(s->call.plan);
            l->multiply_adds += s->call.plan->multiply_adds;
        }
    }
    profile->phase_count++;
    profile->nanoseconds += nanoseconds;
}

/* ---- Limits ---- */

static int threads_of(const line *l)
{
    return l->like.blocks ? (int)l->like.workers : 1;
}

/* A rate that another line has is not measured again. */
static void find_rates(const tk_profile *profile, line *l)
{
    for (const line *other = profile->lines; other < profile->lines + profile->line_count;
         other++) {
        if (threads_of(other) != threads_of(l))
            continue;
        if (other->level == l->level)
            l->reading_rate = fmax(l->reading_rate, other->reading_rate);
        if (other->multiplier.loop == l->multiplier.loop &&
            other->multiplier.kind == l->multiplier.kind)
            l->multiplying_rate = fmax(l->multiplying_rate, other->multiplying_rate);
    }
    if (l->reading_rate == 0 && l->bytes > 0)
        l->reading_rate = tk_reading_rate(l->level, threads_of(l));
    if (l->multiplying_rate == 0 && l->multiply_adds > 0 && l->multiplier.loop)
        l->multiplying_rate = tk_multiplying_rate(l->multiplier, threads_of(l));
    l->has_rates = true;
}

static __attribute__((noinline)) void describe(tk_profile *profile, line *l, tk_profile_line *out)
{
    if (!l->has_rates && l->count > 0)
        find_rates(profile, l);
    *out = (tk_profile_line){
        .op = &l->like.op->about,
        .name = l->like.name,
        .format = l->format,
        .split = l->split,
        .blocks = (int32_t)l->like.blocks,
        .rank = (int32_t)l->like.rank,
        .count = l->count,
        .nanoseconds = l->nanoseconds,
        .wait_nanoseconds = l->waiting,
        .memory_nanoseconds = l->reading_rate > 0 ? l->bytes / l->reading_rate : 0,
        .arithmetic_nanoseconds =
            l->multiplying_rate > 0 ? l->multiply_adds / l->multiplying_rate : 0,
    };
    memcpy(out->shape, l->like.shape, sizeof out->shape);
}

int tk_profile_line_at(tk_profile *profile, int32_t index, tk_profile_line *out)
{
    if (index < 0 || index >= profile->line_count)
        return 0;
    const float_state saved = float_state_enter();
    describe(profile, &profile->lines[index], out);
    float_state_leave(saved);
    return 1;
}

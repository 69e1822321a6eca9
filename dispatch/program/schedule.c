/* Putting steps into phases. Calls keep their order: a step joins the last phase, or starts one. */
#include "dispatch/program/program.h"

/* What joining a phase takes: these of its steps have to be repeated, by their bits. */
typedef struct terms {
    uint32_t repeat;
    bool repeat_itself;
} terms;

static bool within(addresses inner, addresses outer)
{
    return inner.low >= outer.low && inner.high <= outer.high;
}

static uint32_t written_by(const step *s)
{
    return s->call.plan->footprint.written;
}

static uint32_t read_by(const step *s)
{
    return (s->call.plan->footprint.used & ~written_by(s)) | s->planned->partial;
}

/* The first of these tensors that meets the addresses, or -1. */
static int first_meeting(const step *s, uint32_t tensors, addresses a)
{
    EACH_TENSOR (i, tensors) {
        if (meet(a, addresses_of(&s->call, i)))
            return i;
    }
    return -1;
}

/* What the phase writes can be read only from the copy of the last step to write it. Checks run
 * before the phase, so they cannot read it at all. */
static bool can_read(step *s, int tensor, const step *others, int count, terms *t)
{
    const addresses wanted = addresses_of(&s->call, tensor);
    for (int j = count - 1; j >= 0; j--) {
        const step *writer = &others[j];
        const int output = first_meeting(writer, written_by(writer), wanted);
        if (output < 0)
            continue;
        if (!writer->planned->repeats || s->planned->checked >> tensor & 1 ||
            !within(wanted, addresses_of(&writer->call, output)))
            return false;
        s->source[tensor] = writer->copy[output] +
                            (int32_t)(s->call.buffers[tensor] - writer->call.buffers[output]);
        t->repeat |= 1U << j;
        return true;
    }
    return true;
}

/* Only repeated steps have an order within a phase. */
static bool can_write(const step *s, int tensor, const step *others, int count, terms *t)
{
    for (int j = 0; j < count; j++) {
        const step *other = &others[j];
        if (first_meeting(other, other->call.plan->footprint.used, addresses_of(&s->call, tensor)) <
            0)
            continue;
        if (!s->planned->repeats || !other->planned->repeats)
            return false;
        t->repeat |= 1U << j;
        t->repeat_itself = true;
    }
    return true;
}

/* The steps of a phase each need their own workspace, where those of two phases share one. */
static bool has_room(const program_phase *last, const step *first, const step *s)
{
    enum { SHARED_BYTES_FOR_A_THREAD = 512 << 10 };
    const int threads = s->planned->threads;
    return range_length(last->steps) < MAX_STEPS_IN_PHASE &&
           last->shared_bytes <= (int64_t)threads * SHARED_BYTES_FOR_A_THREAD &&
           first->planned->threads == threads && first->call.plan->blocks <= threads &&
           s->call.plan->blocks <= threads &&
           first->call.plan->budget.schedule == s->call.plan->budget.schedule;
}

static bool can_join(const tk_program *g, step *s, terms *t)
{
    if (g->phase_count == 0 || s->phase > 0)
        return false;
    const program_phase *last = &g->phases[g->phase_count - 1];
    const step *others = &g->steps[last->steps.first];
    const int count = (int)range_length(last->steps);
    if (!has_room(last, others, s))
        return false;
    EACH_TENSOR (i, read_by(s)) {
        if (!can_read(s, i, others, count, t))
            return false;
    }
    EACH_TENSOR (i, written_by(s)) {
        if (!can_write(s, i, others, count, t))
            return false;
    }
    return true;
}

static void forget_sources(step *s)
{
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        s->source[i] = NO_COPY;
}

static int64_t take(int64_t *used, int64_t bytes)
{
    const int64_t start = *used;
    *used += round_up(bytes, CACHE_LINE);
    return start;
}

/* A copy lies in its cache lines as the output does. A call keeps its workspace for all its phases.
 */
static void place(program_phase *phase, step *s)
{
    const int64_t bytes = s->call.plan->workspace_bytes;
    if (s->phase > 0)
        phase->shared_bytes = s->workspace + round_up(bytes, CACHE_LINE);
    else
        s->workspace =
            take(s->planned->repeats ? &phase->private_bytes : &phase->shared_bytes, bytes);
    s->counter = phase->counters;
    phase->counters += s->call.plan->counters;
    EACH_TENSOR (i, s->planned->repeats ? written_by(s) : 0) {
        const addresses a = addresses_of(&s->call, i);
        const int64_t lead = (int64_t)(a.low % CACHE_LINE);
        s->copy[i] = (int32_t)(take(&phase->private_bytes, lead + (int64_t)(a.high - a.low)) +
                               lead - s->call.plan->footprint.extents[i].low);
    }
}

static void sum_up(tk_program *g, program_phase *phase)
{
    const step *first = &g->steps[phase->steps.first];
    int64_t blocks = 0;
    phase->nanoseconds = 0;
    for (const step *s = first; s < g->steps + phase->steps.end; s++) {
        blocks += blocks_of(s);
        phase->nanoseconds += s->repeated ? 0 : nanoseconds_of(s);
    }
    phase->queues = (int)max64(1, min64(blocks, first->planned->threads));
    g->workers = (int)max64(g->workers, phase->queues);
    g->shared_bytes = max64(g->shared_bytes, phase->shared_bytes);
    g->private_bytes = max64(g->private_bytes, phase->private_bytes);
    g->counters = max64(g->counters, phase->counters);
}

static void append(tk_program *g, step *s)
{
    terms t = {0};
    forget_sources(s);
    if (!can_join(g, s, &t)) {
        t = (terms){0};
        forget_sources(s);
        g->phases[g->phase_count++] = (program_phase){{g->step_count, g->step_count}};
    }
    program_phase *phase = &g->phases[g->phase_count - 1];
    EACH_TENSOR (j, t.repeat)
        g->steps[phase->steps.first + j].repeated = true;
    s->repeated = t.repeat_itself;
    place(phase, s);
    g->steps[g->step_count] = *s;
    phase->steps.end = ++g->step_count;
    sum_up(g, phase);
}

static bool same_check(const step *a, const step *b)
{
    if (a->planned != b->planned)
        return false;
    EACH_TENSOR (i, a->planned->checked) {
        if (a->call.buffers[i] != b->call.buffers[i])
            return false;
    }
    return true;
}

/* For the step that is about to be appended. */
static int64_t find_checker(tk_program *g, const step *s)
{
    if (!s->call.plan->kernel->driver->check)
        return NO_CHECK;
    for (int i = 0; i < g->check_count; i++)
        if (same_check(s, &g->steps[g->checks[i]]))
            return g->checks[i];
    const int place = g->check_count < REMEMBERED_CHECKS ? g->check_count++
                                                         : (int)(s->number % REMEMBERED_CHECKS);
    return g->checks[place] = g->step_count;
}

static void forget_checks(tk_program *g, const step *writer)
{
    EACH_TENSOR (output, written_by(writer)) {
        for (int i = g->check_count - 1; i >= 0; i--) {
            const step *checker = &g->steps[g->checks[i]];
            if (first_meeting(checker, checker->planned->checked,
                              addresses_of(&writer->call, output)) >= 0)
                g->checks[i] = g->checks[--g->check_count];
        }
    }
}

void tk_schedule_call(tk_program *g, const planned *how, const call *c)
{
    step s = {*c, how, g->call_count++};
    s.checker = find_checker(g, &s);
    for (const int phases = phases_of(c->plan); s.phase < phases; s.phase++)
        append(g, &s);
    forget_checks(g, &s);
    g->fixed |= c->plan->budget.schedule == TK_SCHEDULE_FIXED;
}

#include "kernels/affine.h"

#include "kernels/repeat.h"
#include "kernels/simd/fence.h"

/* ---- Factors ---- */

static const float *hold_values(feeder *f, float *held, const char *values, channel_values layout)
{
    if (layout.dtype == TK_NO_DTYPE)
        return NULL;
    values += f->held.first * layout.step;
    if (layout.dtype == TK_F32 && layout.step == 4 && f->copies == 1)
        return (const float *)values;

    const int64_t count = range_length(f->held), size = dtype_bytes(layout.dtype);
    const int64_t different = layout.step == 0 ? 1 : count;
    if (layout.dtype == TK_F32)
        tk_copy_strided((char *)held, size, values, layout.step, size, different);
    for (int64_t at = 0; layout.dtype != TK_F32 && at < different; at += GATHERED_ELEMENTS) {
        const int64_t n = min64(GATHERED_ELEMENTS, different - at);
        f->stages->widen(held + at,
                         stage_in(&f->target, values + at * layout.step, layout.step, size, n),
                         layout.dtype, n);
    }
    tk_repeat_bytes(held, 4 * different, 4 * count * f->copies);
    return held;
}

static const loop one_row = {1};

static void convert_waiting(feeder *f);

static void hold(feeder *f, range channels, int64_t copies)
{
    if (channels.first == f->held.first && channels.end == f->held.end && copies == f->copies)
        return;
    convert_waiting(f);
    f->held = channels;
    f->copies = copies;
    f->run.scales = hold_values(f, f->held_scales, f->scales, f->tiling->scales);
    f->run.zero_points =
        hold_values(f, f->held_zero_points, f->zero_points, f->tiling->zero_points);
}

static inline void convert(feeder *f, char *target, const char *source, const loop *rows,
                           int64_t count)
{
    f->run.target = target;
    f->run.source = source;
    f->run.rows = rows->count;
    f->run.source_step = rows->step[AT_SOURCE];
    f->run.target_step = rows->step[AT_TARGET];
    f->run.count = count;
    f->stages->convert(&f->run);
}

/* ---- Rows that are gathered ---- */

static void convert_waiting(feeder *f)
{
    if (f->waiting == 0)
        return;
    const affine_tiling *t = f->tiling;
    const int64_t count = range_length(f->held);
    convert(f, f->target.bytes, f->source.bytes, &one_row, f->waiting * count);
    for (int64_t i = 0; i < f->waiting; i++)
        tk_copy_strided(f->places[i], t->target_step, f->target.bytes + i * count * t->target_bytes,
                        t->target_bytes, t->target_bytes, count);
    f->waiting = 0;
}

static void gather(feeder *f, char *target, const char *source, const loop *rows, range channels)
{
    const affine_tiling *t = f->tiling;
    const int64_t count = range_length(channels);
    hold(f, channels, min64(GATHERED_ROWS, GATHERED_ELEMENTS / count));
    for (int64_t i = 0; i < rows->count; i++) {
        tk_copy_strided(f->source.bytes + f->waiting * count * t->source_bytes, t->source_bytes,
                        source + i * rows->step[AT_SOURCE], t->source_step, t->source_bytes, count);
        f->places[f->waiting++] = target + i * rows->step[AT_TARGET];
        if (f->waiting == f->copies)
            convert_waiting(f);
    }
}

/* ---- Rows that are converted where they are ---- */

static void join(feeder *f, char *target, const char *source, const loop *rows)
{
    const int64_t joined = f->tiling->joined, channels = f->tiling->channels;
    const loop long_rows = {rows->count / joined,
                            {rows->step[AT_SOURCE] * joined, rows->step[AT_TARGET] * joined}};
    const int64_t done = long_rows.count * joined;
    hold(f, (range){0, channels}, joined);
    convert(f, target, source, &long_rows, joined * channels);
    if (done < rows->count)
        convert(f, target + done * rows->step[AT_TARGET], source + done * rows->step[AT_SOURCE],
                &one_row, (rows->count - done) * channels);
}

void tk_feed(feeder *f, char *target, const char *source, const loop *rows, range channels)
{
    const affine_tiling *t = f->tiling;
    if (!t->gathered && t->joined > 1 && range_length(channels) == t->channels) {
        join(f, target, source, rows);
        return;
    }
    const int64_t most = t->gathered ? GATHERED_ELEMENTS : HELD_CHANNELS;
    for (int64_t first = channels.first; first < channels.end; first += most) {
        const range part = {first, min64(first + most, channels.end)};
        char *to = target + first * t->target_step;
        const char *from = source + first * t->source_step;
        if (t->gathered) {
            gather(f, to, from, rows, part);
        } else {
            hold(f, part, 1);
            convert(f, to, from, rows, range_length(part));
        }
    }
}

void tk_feeder_start(feeder *f, const affine_tiling *tiling, const affine_stages *stages,
                     const char *scales, const char *zero_points)
{
    f->tiling = tiling;
    f->stages = stages;
    f->scales = scales;
    f->zero_points = zero_points;
    f->held = (range){0, 0};
    f->copies = f->waiting = 0;
    f->run.streaming = tiling->streaming;
}

void tk_feeder_finish(feeder *f)
{
    convert_waiting(f);
    if (f->tiling->streaming)
        stream_fence();
}

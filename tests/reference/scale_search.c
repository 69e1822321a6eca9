#include "tests/reference/scale_search.h"

#include <math.h>

/* A value is scale * level - min. */
typedef struct line {
    float scale, min;
} line;

typedef struct run {
    const float *v;
    int length, least_level, most_level;
    bool has_min;
} run;

static float quotient(float a, float b)
{
    return isfinite(a / b) ? a / b : 0;
}

static float nearest(float v, int least, int most)
{
    return (float)lrintf(fminf(fmaxf(v, (float)least), (float)most));
}

static float extreme_of(const float *v, int count)
{
    float extreme = v[0];
    for (int i = 0; i < count; i++)
        extreme = fabsf(v[i]) > fabsf(extreme) ? v[i] : extreme;
    return extreme;
}

static line fit(run r)
{
    const float extreme = extreme_of(r.v, r.length), n = (float)r.length;
    const float unit = r.has_min ? fabsf(extreme) : -extreme;
    float u[32], su = 0, low = 0, high = -1, best_gain = 0;
    for (int i = 0; i < r.length; i++) {
        u[i] = r.v[i] * quotient(1, unit);
        su += u[i];
        low = r.has_min ? fminf(low, u[i]) : 0;
        high = fmaxf(high, u[i]);
    }
    line best = {0, 0};
    for (int fifths = -10; fifths <= 5; fifths++) {
        const float span = (float)(5 * (r.has_min ? r.most_level : -r.least_level) + fifths) / 5;
        const float multiplier = r.has_min ? quotient(span, high - low) : span;
        float sl = 0, sll = 0, sul = 0;
        for (int i = 0; i < r.length; i++) {
            const float l = nearest((u[i] - low) * multiplier, r.least_level, r.most_level);
            sl += l, sll += l * l, sul += u[i] * l;
        }
        line found = {quotient(n * sul - sl * su, n * sll - sl * sl)};
        found.min = (found.scale * sl - su) / n;
        if (!r.has_min || found.min <= 0)
            found = (line){quotient(sul, sll), 0};
        const float gain = found.scale * sul - found.min * su;
        if (gain > best_gain)
            best = found, best_gain = gain;
    }
    return (line){best.scale * unit, best.min * unit};
}

static float level_of(run r, int i, line by)
{
    return nearest((r.v[i] + by.min) * quotient(1, by.scale), r.least_level, r.most_level);
}

static line best_multiples(run r, line wanted, line units)
{
    static const float steps[] = {0, -1, 1};
    const int least = r.has_min ? 0 : -128, most = r.has_min ? 63 : 127;
    line best = {0, 0};
    float least_error = INFINITY;
    for (int m = 0; m < (r.has_min ? 3 : 1); m++) {
        for (int s = 0; s < 3; s++) {
            const line tried = {
                nearest(quotient(wanted.scale, units.scale) + steps[s], least, most),
                nearest(quotient(wanted.min, units.min) + steps[m], least, most)};
            const line by = {units.scale * tried.scale, units.min * tried.min};
            float error = 0;
            for (int i = 0; i < r.length; i++) {
                const float miss = by.scale * level_of(r, i, by) - by.min - r.v[i];
                error += miss * miss;
            }
            if (error < least_error)
                best = tried, least_error = error;
        }
    }
    return best;
}

/* Returns what the entry then holds. */
static float put(tk_tensor entry, float value)
{
    set_number(&entry, 0, value == 0 ? 0 : value);
    return (float)get_number(&entry, 0);
}

void search_group(const packed *w, int64_t n, int64_t first, float *v)
{
    const bool k_quant = packed_is_k_quant(w->layout), has_min = packed_has_min(w->layout);
    const int count = k_quant ? 256 : 32, length = packed_run_length(w->layout),
              runs = count / length;
    const int levels = 1 << packed_bits(w->layout), zero = has_min ? 0 : levels / 2;
    bool usable = true;
    for (int i = 0; i < count; i++)
        usable &= fabsf(v[i]) < 0x1p19f;
    for (int i = 0; !usable && i < count; i++)
        v[i] = 0;

    run each[16];
    float scales[16] = {0}, mins[16] = {0};
    for (int j = 0; j < runs; j++) {
        each[j] = (run){v + j * length, length, -zero, levels - 1 - zero, has_min};
        const line found = fit(each[j]);
        scales[j] = found.scale, mins[j] = found.min;
    }
    const tk_tensor d = packed_header(w, n, first, 0, TK_F16);
    const line units = {
        put(d, extreme_of(scales, runs) / (!k_quant  ? 1.0f
                                           : has_min ? 63.0f
                                                     : -128.0f)),
        has_min ? put(packed_header(w, n, first, 2, TK_F16), extreme_of(mins, runs) / 63) : 0};
    if (!usable)
        put(d, NAN);

    for (int j = 0; j < runs; j++) {
        const int64_t k = first + j * length;
        const line whole =
            k_quant ? best_multiples(each[j], (line){scales[j], mins[j]}, units) : (line){1, 0};
        if (k_quant)
            put(packed_prefix(w, n, k, k % 32 > 0, TK_INT8), whole.scale);
        if (has_min)
            put(packed_prefix(w, n, k, 1, TK_INT8), whole.min);
        const line by = {units.scale * whole.scale, units.min * whole.min};
        for (int i = 0; i < length; i++)
            set_code(w, n, k + i, (int)level_of(each[j], i, by) + zero);
    }
}

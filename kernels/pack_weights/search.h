/* Quantising floats with a search for the scales that give the least squared error. A lane is an
 * output, and sums go with k rising and no fusing, so every target finds the same ones.
 *
 * A *run* is the values under one scale. Each candidate stretches it over a few more or fewer
 * levels than there are, and least squares give the best scale and min for the levels that result.
 * A K-quant then rounds those to multiples of d and dmin, and takes the best of the neighbours. */
#ifndef KERNELS_PACK_WEIGHTS_SEARCH_H
#define KERNELS_PACK_WEIGHTS_SEARCH_H

#include "kernels/pack_weights/encode.h"

/* The candidates span from 2 levels fewer to 1 more, in fifths. */
enum { FIRST_STRETCH = -10, LAST_STRETCH = FIRST_STRETCH + SEARCH_CANDIDATES - 1 };

/* Of 2^19, under which every scale fits an f16. */
enum { SEARCH_LIMIT_BITS = 0x49000000 };

/* A value is scale * level - min, with levels counted from the format's zero. */
typedef struct fit {
    vf32 scale, min;
} fit;

/* 0 where it would not be finite. */
INLINE vf32 quotient(vf32 a, vf32 b)
{
    const vf32 q = a / b;
    return (vf32)((vi32)q & (magnitude_bits(q) < F32_INFINITY));
}

INLINE vf32 nearest(vf32 v, int least, int most)
{
    return to_float(
        vf32_round(vf32_min(vf32_max(v, vf32_splat((float)least)), vf32_splat((float)most))));
}

INLINE vf32 level_for(tk_layout layout, vf32 value, vf32 min, vf32 multiplier)
{
    const int zero = formats[layout].zero;
    return nearest((formats[layout].has_min ? value + min : value) * multiplier, -zero,
                   largest_level_of(layout) - zero);
}

INLINE int run_length(tk_layout layout)
{
    return K_BLOCK / halves_of(layout);
}

INLINE fit choose(vi32 mask, fit yes, fit no)
{
    return (fit){(vf32)SELECT(vi32, mask, yes.scale, no.scale),
                 (vf32)SELECT(vi32, mask, yes.min, no.min)};
}

/* The run is first divided by its extreme, so that no sum overflows or vanishes. */
INLINE fit fit_run(tk_layout layout, const vf32 *run)
{
    const bool has_min = formats[layout].has_min;
    const int length = run_length(layout);
    const vf32 extreme = extreme_of(run, length);
    const vf32 unit = has_min ? (vf32)magnitude_bits(extreme) : -extreme;
    const vf32 inverse = quotient(vf32_splat(1), unit);
    vf32 u[K_BLOCK], sum_u = {0}, least = {0}, most = vf32_splat(-1);
    for (int k = 0; k < length; k++) {
        u[k] = run[k] * inverse;
        sum_u += u[k];
        least = vf32_min(least, u[k]);
        most = vf32_max(most, u[k]);
    }

    fit best = {0};
    vf32 best_gain = {0}; /* by which the error is less than that of all zeros */
    for (int stretch = FIRST_STRETCH; stretch <= LAST_STRETCH; stretch++) {
        const int levels = has_min ? largest_level_of(layout) : formats[layout].zero;
        const vf32 span = vf32_splat((float)(5 * levels + stretch) / 5);
        const vf32 multiplier = has_min ? quotient(span, most - least) : span;
        vf32 sum_l = {0}, sum_ll = {0}, sum_ul = {0};
        for (int k = 0; k < length; k++) {
            const vf32 l = level_for(layout, u[k], -least, multiplier);
            sum_l += l;
            sum_ll += l * l;
            sum_ul += u[k] * l;
        }
        fit found = {quotient(sum_ul, sum_ll)};
        if (has_min) {
            const float n = (float)length;
            const vf32 scale = quotient(n * sum_ul - sum_l * sum_u, n * sum_ll - sum_l * sum_l);
            const vf32 min = (scale * sum_l - sum_u) / n;
            found = choose(min > 0, (fit){scale, min}, found);
        }
        const vf32 gain = found.scale * sum_ul - found.min * sum_u;
        best = choose(gain > best_gain, found, best);
        best_gain = vf32_max(best_gain, gain);
    }
    return (fit){best.scale * unit, best.min * unit};
}

INLINE vf32 error_of(tk_layout layout, const vf32 *run, fit f)
{
    const vf32 multiplier = quotient(vf32_splat(1), f.scale);
    vf32 error = {0};
    for (int k = 0; k < run_length(layout); k++) {
        const vf32 miss = f.scale * level_for(layout, run[k], f.min, multiplier) - f.min - run[k];
        error += miss * miss;
    }
    return error;
}

/* The integers of a K-quant are of 6 bits and unsigned with a min, and else signed bytes. */
INLINE vf32 nearest_multiple(tk_layout layout, vf32 v)
{
    return formats[layout].has_min ? nearest(v, 0, 63) : nearest(v, -128, 127);
}

/* The multiples of the header's `units` that serve a run best. */
INLINE fit round_fit(tk_layout layout, const vf32 *run, fit wanted, fit units)
{
    static const float steps[] = {0, -1, 1};
    const fit exact = {quotient(wanted.scale, units.scale), quotient(wanted.min, units.min)};
    fit best = {0};
    vf32 least_error = (vf32)vu32_splat(F32_INFINITY);
    for (int i = 0; i < (formats[layout].has_min ? 9 : 3); i++) {
        const fit tried = {nearest_multiple(layout, exact.scale + steps[i % 3]),
                           nearest_multiple(layout, exact.min + steps[i / 3])};
        const vf32 error =
            error_of(layout, run, (fit){units.scale * tried.scale, units.min * tried.min});
        best = choose(error < least_error, tried, best);
        least_error = vf32_min(least_error, error);
    }
    return best;
}

/* Writes a field of the header, and returns what it then holds. A zero is always +0. */
INLINE vf32 put_unit(const packer *p, int field, vf32 unit)
{
    char *to = p->panel + p->at.header + field * 2 * PANEL;
    put_floats(TK_F16, to, p->part, unit + 0.0f);
    return widen(TK_F16, to, p->part);
}

INLINE fit put_units(tk_layout layout, const packer *p, const fit *fits, int runs)
{
    if (runs == 1)
        return (fit){put_unit(p, 0, fits[0].scale)};
    vf32 scales[K_SUPERBLOCK / 16] = {0}, mins[K_SUPERBLOCK / 16] = {0};
    for (int run = 0; run < runs; run++)
        scales[run] = fits[run].scale, mins[run] = fits[run].min;
    if (!formats[layout].has_min)
        return (fit){put_unit(p, 0, extreme_of(scales, runs) / -128)};
    return (fit){put_unit(p, 0, extreme_of(scales, runs) / 63),
                 put_unit(p, 1, extreme_of(mins, runs) / 63)};
}

/* Writes a run's integers, if it has any, and gives its codes. */
INLINE void quantise_run(tk_layout layout, const packer *p, vu32 *codes, const vf32 *run, int half,
                         fit wanted, fit units)
{
    fit f = units;
    if (formats[layout].prefix_bytes) {
        const fit whole = round_fit(layout, run, wanted, units);
        char *prefix = p->panel + p->at.k_block;
        put_bytes(prefix + half * PANEL, p->part, (vu32)vf32_round(whole.scale));
        if (formats[layout].has_min)
            put_bytes(prefix + PANEL, p->part, (vu32)vf32_round(whole.min));
        f = (fit){units.scale * whole.scale, units.min * whole.min};
    }
    const vf32 multiplier = quotient(vf32_splat(1), f.scale);
    for (int k = 0; k < run_length(layout); k++) {
        const vi32 level = vf32_round(level_for(layout, run[k], f.min, multiplier));
        codes[k / QUAD] |= (vu32)(level + formats[layout].zero) << k % QUAD * 8;
    }
}

/* One group, at `offset` in the rows. One that is not finite, or too large, is taken for zeros and
 * gets the scale NaN. */
INLINE void search_group(tk_layout layout, packer *p, int64_t offset, const packed_shape *w)
{
    const int count = formats[layout].about.block_length, length = run_length(layout);
    vf32 v[K_SUPERBLOCK];
    read_words((vu32 *)v, p, offset, K_BLOCK);
    for (int k = K_BLOCK; k < count; k += K_BLOCK)
        read_words((vu32 *)v + k, p, offset + 4 * k, K_BLOCK);
    const vi32 usable = magnitude_bits(extreme_of(v, count)) < SEARCH_LIMIT_BITS;
    for (int k = 0; k < count; k++)
        v[k] = (vf32)((vi32)v[k] & usable);

    fit fits[K_SUPERBLOCK / 16] = {0};
    for (int run = 0; run * length < count; run++)
        fits[run] = fit_run(layout, v + run * length);
    const fit units = put_units(layout, p, fits, count / length);
    put_floats(TK_F16, p->panel + p->at.header, p->part,
               (vf32)SELECT(vi32, usable, units.scale, vu32_splat(F32_NAN)));

    for (int run = 0; run * length < count; next_k_block(&p->at, layout, w)) {
        vu32 codes[QUADS] = {0};
        for (int half = 0; half < halves_of(layout); half++, run++)
            quantise_run(layout, p, codes + half * length / QUAD, v + run * length, half, fits[run],
                         units);
        put_codes(layout, p, codes);
    }
}

#endif

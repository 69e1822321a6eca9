/* Packing keys or values into a strip. */
#ifndef KERNELS_ATTENTION_PACK_H
#define KERNELS_ATTENTION_PACK_H

#include "kernels/attention/key_columns.h"

/* A strip is a row of panels, each as wide as a register tile, and contiguous. */
enum { PANEL_VECTORS = VECTOR_REGISTERS / 8, PANEL_WORDS = PANEL_VECTORS * LANES };

/* Where a column of a strip starts. Its next word is PANEL_WORDS further on. */
INLINE int64_t column_at(int64_t column, int64_t depth)
{
    return (column & -PANEL_WORDS) * depth + (column & (PANEL_WORDS - 1));
}

/* The wanted positions of the strip that starts at `at`, in whole vectors. */
INLINE range wanted_in_strip(const cache_rows *from, int64_t at)
{
    return (range){max64(at, from->wanted.first & -LANES),
                   min64(at + STRIP_WORDS, from->wanted.end)};
}

/* ---- int8 ---- */

/* Of each 16 channels, the first four words have the even ones, and the others the odd. */
INLINE void pack_int8_keys(uint32_t *strip, const cache_rows *from, int64_t at, lookahead *ahead)
{
    const range wanted = wanted_in_strip(from, at);
    const int64_t channels = from->channels;
    const char *start = from->start;
    for (int64_t position = wanted.first; position < wanted.end; position += LANES) {
        uint32_t *to = strip + column_at(position - at, channels / 2);
        const int64_t *offsets = from->offsets + position;
        const band own = from->bands ? from->bands[position / BAND] : (band){0};
        for (int64_t c = 0; c < channels; c += 16, to += 8 * PANEL_WORDS) {
            if (c % (2 * LOOK_BYTES / LANES) == 0)
                look_ahead(ahead);
            if (own.start) {
                UNROLLED
                for (int j = 0; j < 8; j++) {
                    const char *first =
                        own.start + (c + j % 4 * 4 + j / 4) * own.stride + position % BAND;
                    vu8_store(
                        to + j * PANEL_WORDS, 0,
                        (vu8)vu16_join_halves((vu32)vi32_load_i8(first),
                                              (vu32)vi32_load_i8(first + 2 * own.stride) << 16));
                }
                continue;
            }
            vu32 quads[4];
            load_row_columns(quads, start + c, offsets);
            UNROLLED
            for (int j = 0; j < 4; j++) {
                vu8_store(to + j * PANEL_WORDS, 0, even_bytes(quads[j]));
                vu8_store(to + (4 + j) * PANEL_WORDS, 0, odd_bytes(quads[j]));
            }
        }
    }
}

INLINE void pack_int8_values(uint32_t *strip, const cache_rows *from, int64_t at, lookahead *ahead)
{
    const range depth = {from->wanted.first / 2, ceil_div(from->wanted.end, 2)};
    const int64_t width = min64(STRIP_WORDS, from->channels - at), *offsets = from->offsets;
    const char *start = from->start + at;
    EACH_STEP_ONCE(s, width, STEP, {
        uint32_t *words = strip + column_at(s.at, CHUNK / 2);
        for (int64_t pair = depth.first; pair < depth.end; pair++) {
            if (pair % (LOOK_BYTES / STEP) == 0)
                look_ahead(ahead);
            vu8 pairs[4];
            pair_values(pairs, start, offsets + 2 * pair, s);
            UNROLLED
            for (int j = 0; j < 4; j++)
                vu8_store(words + column_at(j * LANES, CHUNK / 2) + pair * PANEL_WORDS, 0,
                          pairs[j]);
        }
    });
}

/* ---- Floats ---- */

INLINE void pack_float_keys(tk_dtype cache, uint32_t *strip, const cache_rows *from, int64_t at,
                            lookahead *ahead)
{
    const range wanted = wanted_in_strip(from, at);
    const int64_t channels = from->channels;
    for (int64_t position = wanted.first; position < wanted.end; position += LANES) {
        uint32_t *to = strip + column_at(position - at, channels);
        key_columns keys = columns_of(cache, from, position, 0, ahead);
        for (int64_t c = 0; c < channels; c += 8) {
            const vf32 scales = load_key_scales(cache, keys, c);
            UNROLLED
            for (int j = 0; j < 8; j++)
                vu8_store(to + (c + j) * PANEL_WORDS, 0, (vu8)load_keys(cache, &keys, scales));
        }
    }
}

/* `width` channels of each position, from one that is a multiple of it. */
INLINE void pack_channels(tk_dtype cache, int width, uint32_t *to, const cache_rows *from,
                          int64_t channel, lookahead *ahead)
{
    const char *start = from->start + bytes_before(cache, channel);
    const int64_t *offsets = from->offsets, end = from->wanted.end;
    for (int64_t position = from->wanted.first; position < end; position++) {
        if (position % (2 * LOOK_BYTES / (width * paced_bytes(cache))) == 0)
            look_ahead(ahead);
        const char *row = start + offsets[position];
        vf32 values[STRIP_WORDS / LANES];
        UNROLLED
        for (int k = 0; k < width / LANES; k++)
            values[k] = load_values(cache, row, 0, k);
        UNROLLED
        for (int k = 0; k < width / LANES; k++)
            vu8_store(to + column_at(k * LANES, CHUNK) + position * PANEL_WORDS, 0, (vu8)values[k]);
    }
}

INLINE void pack_float_values(tk_dtype cache, uint32_t *strip, const cache_rows *from, int64_t at,
                              lookahead *ahead)
{
    const int narrow = has_blocks(cache) ? BLOCK_CHANNELS : 16;
    if (at + STRIP_WORDS <= from->channels) {
        pack_channels(cache, STRIP_WORDS, strip, from, at, ahead);
        return;
    }
    for (int64_t c = at; c < from->channels; c += narrow)
        pack_channels(cache, narrow, strip + column_at(c - at, CHUNK), from, c, ahead);
}

#endif

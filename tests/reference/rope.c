#include "tests/reference/reference.h"

void reference_rope(const void *arguments)
{
    const tk_rope_args *args = arguments;
    const int64_t heads = args->x->shape[1], channels = args->x->shape[2],
                  pairs = args->cos->shape[1];
    for (int64_t row = 0; row < args->x->shape[0] * heads; row++) {
        const int64_t angles = get_integer(args->positions, row / heads) * pairs;
        for (int64_t i = 0; i < pairs; i++) {
            const int64_t first = row * channels + (args->interleaved ? 2 * i : i),
                          second = first + (args->interleaved ? 1 : pairs);
            const float a = (float)get_number(args->x, first),
                        b = (float)get_number(args->x, second);
            const float c = (float)get_number(args->cos, angles + i),
                        s = (float)get_number(args->sin, angles + i);
            set_number(args->out, first, a * c - b * s);
            set_number(args->out, second, b * c + a * s);
        }
        for (int64_t i = row * channels + 2 * pairs; i < (row + 1) * channels; i++)
            set_bits(args->out, i, get_bits(args->x, i));
    }
}

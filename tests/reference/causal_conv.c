#include <math.h>

#include "tests/reference/recurrence.h"

static void take_token(const tk_causal_conv_args *a, int64_t token, int64_t channel, int64_t slot,
                       bool fresh)
{
    const int64_t channels = a->x->shape[1], taps = a->weight->shape[1],
                  first = (slot * channels + channel) * (taps - 1);
    float sum = a->bias ? (float)get_number(a->bias, channel) : 0;
    for (int64_t j = 0; j < taps; j++) {
        const float x = j == taps - 1 ? (float)get_number(a->x, token * channels + channel)
                        : fresh       ? 0
                                      : (float)get_number(a->state, first + j);
        sum = fmaf((float)get_number(a->weight, channel * taps + j), x, sum);
        if (j > 0)
            set_number(a->state, first + j - 1, x);
    }
    set_number(a->out, token * channels + channel, a->silu ? reference_gate(sum) : sum);
}

void reference_causal_conv(const void *arguments)
{
    const tk_causal_conv_args *a = arguments;
    const int64_t tokens = a->x->shape[0];
    for (int64_t i = 0, token = 0; token < tokens; i++) {
        const reference_sequence s = SEQUENCE_OF(a, tokens, i);
        for (int64_t p = 0; p < s.length; p++, token++)
            for (int64_t channel = 0; channel < a->x->shape[1]; channel++)
                take_token(a, token, channel, s.slot, s.fresh && p == 0);
    }
}

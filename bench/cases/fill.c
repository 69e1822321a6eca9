#include "bench/cases/fill.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"
#include "bench/base/parse.h"

/* Element `index` of `count`, with the recipe's number. */
typedef struct place {
    int64_t index, count, number;
    uint64_t seed;
} place;

/* SplitMix64's finaliser. */
static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

static uint64_t random_bits(place p)
{
    return mix((uint64_t)(p.index + 1) * 0x9E3779B97F4A7C15 + p.seed);
}

static double uniform(place p)
{
    return (double)(random_bits(p) >> 11) * 0x1p-53;
}

/* The sum of four uniform numbers, with variance 1. */
static double bell(place p)
{
    const uint64_t r = random_bits(p);
    const uint64_t sum = (r & 0xFFFF) + (r >> 16 & 0xFFFF) + (r >> 32 & 0xFFFF) + (r >> 48);
    return ((double)sum - 131070 + uniform(p)) * (1.7320508 / 65536);
}

static double zeros(place p)
{
    (void)p;
    return 0;
}

static double constant(place p)
{
    return (double)p.number;
}

static double percent(place p)
{
    return (double)p.number / 100;
}

static double scales(place p)
{
    return (0.5 + uniform(p)) / (double)p.number;
}

static double below(place p)
{
    return (double)(random_bits(p) % (uint64_t)p.number);
}

/* A rank's chance is about 1 / rank. The ranks are then scattered over the range by a prime. */
static double zipf(place p)
{
    const uint64_t rank = (uint64_t)pow((double)p.number + 1, uniform(p)) - 1;
    return (double)(rank * 2654435761U % (uint64_t)p.number);
}

static double few(place p)
{
    return bell((place){.index = (int64_t)below(p)});
}

static double rising(place p)
{
    return (double)(p.index * p.number);
}

static double falling(place p)
{
    return (double)((p.count - 1 - p.index) * p.number);
}

/* Each boundary but the last is moved at random, by less than a mean group. */
static double groups(place p)
{
    const double boundary = (double)p.index + (p.index + 1 < p.count ? 0.5 + uniform(p) : 1);
    return floor(boundary * (double)p.number / (double)p.count);
}

static double even(place p)
{
    const int64_t total = (p.index + 1) * p.number / p.count;
    return (double)total;
}

static double slots(place p)
{
    enum { PAGE = 16 };
    return p.index % 2 ? (double)(random_bits(p) % PAGE)
                       : (double)((uint64_t)p.index / 2 * 2654435761U % (uint64_t)p.number);
}

enum { TOKENS_IN_PAGE = 32 };

static int64_t scattered(int64_t index, int64_t span)
{
    return (int64_t)((uint64_t)index * 2654435761U % (uint64_t)span);
}

static double shuffled(place p)
{
    return (double)scattered(p.index, p.count);
}

static double pages(place p)
{
    const int64_t page = scattered(p.index / TOKENS_IN_PAGE, p.number);
    return (double)(page * TOKENS_IN_PAGE + p.index % TOKENS_IN_PAGE);
}

/* With these as its top byte, a float of any dtype is neither huge nor subnormal. */
static double ordinary(place p)
{
    return (double)(0x28 + random_bits(p) % 32);
}

static double spread(place p)
{
    return (double)(scattered(p.index, p.number) * TOKENS_IN_PAGE +
                    (int64_t)(random_bits(p) % TOKENS_IN_PAGE));
}

static const struct {
    const char *name, *help;
    double (*value)(place);
} recipes[] = {
    {"random", "floats around 0 with variance 1; integers over their whole range", bell},
    {"zeros", "all 0", zeros},
    {"all", "all N", constant},
    {"percent", "all N / 100", percent},
    {"scales", "from 0.5 / N to 1.5 / N", scales},
    {"below", "whole numbers below N, evenly", below},
    {"zipf", "whole numbers below N, a few of them common", zipf},
    {"few", "N different floats", few},
    {"rising", "0, N, 2N and so on", rising},
    {"falling", "the same, reversed", falling},
    {"groups", "uneven running totals that end at N", groups},
    {"slots", "pairs of a page below N and a place below 16", slots},
    {"pages", "slots that fill pages of 32 in turn, among N pages", pages},
    {"spread", "slots each in another of N pages of 32", spread},
    {"ordinary", "bytes that make ordinary scales, for packed weights", ordinary},
    {"shuffled", "each element's number once, out of order", shuffled},
    {"even", "equal running totals that end at N", even},
};

void print_fill_help(void)
{
    for (int i = 0; i < COUNT_OF(recipes); i++)
        printf("    %-9s %s\n", recipes[i].name, recipes[i].help);
}

/* The 16-bit floats are cut short, not rounded, which is good enough for made-up data. */
static uint64_t bits_of(tk_dtype dtype, double value)
{
    const union {
        float value;
        uint32_t bits;
    } single = {(float)value}, scaled = {(float)(fmin(fabs(value), 65504) * 0x1p-112)};
    const union {
        double value;
        uint64_t bits;
    } wide = {value};
    switch (dtype) {
    case TK_F64:
        return wide.bits;
    case TK_F32:
        return single.bits;
    case TK_BF16:
        return single.bits >> 16;
    case TK_F16:
        return (single.bits >> 16 & 0x8000) | scaled.bits >> 13;
    default:
        return (uint64_t)(int64_t)value;
    }
}

static void store(void *data, int64_t index, int width, uint64_t bits)
{
    if (width == 1)
        ((uint8_t *)data)[index] = (uint8_t)bits;
    else if (width == 2)
        ((uint16_t *)data)[index] = (uint16_t)bits;
    else if (width == 4)
        ((uint32_t *)data)[index] = (uint32_t)bits;
    else
        ((uint64_t *)data)[index] = bits;
}

void fill_tensor(const tk_tensor *tensor, const char *recipe, uint64_t seed)
{
    const size_t name_length = strcspn(recipe, "=");
    int r = 0;
    while (*recipe && !same_name(recipes[r].name, text_of("%.*s", (int)name_length, recipe).chars))
        if (++r == COUNT_OF(recipes))
            die_of_usage("there is no fill \"%s\"; --help lists them", recipe);
    if (recipes[r].value == zeros)
        return;

    const tk_dtype dtype = tensor->dtype;
    const int width = tk_dtype_about(dtype)->alignment;
    const bool any_bits = recipes[r].value == bell && dtype != TK_F64 && dtype != TK_F32 &&
                          dtype != TK_BF16 && dtype != TK_F16;
    place p = {.count = tensor_bytes(tensor) / width, .number = 1, .seed = mix(seed)};
    if (recipe[name_length])
        p.number = parse_integer(recipe + name_length + 1, 1, INT32_MAX, "fill's number");
    for (; p.index < p.count; p.index++)
        store(tensor->data, p.index, width,
              any_bits ? random_bits(p) >> (dtype == TK_BOOL ? 63 : 0)
                       : bits_of(dtype, recipes[r].value(p)));
}

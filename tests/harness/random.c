#include "tests/harness/random.h"

#include <math.h>
#include <stdlib.h>

#include "tests/reference/numbers.h"

static uint64_t state;

void random_start_fixed(uint64_t stream)
{
    state = stream;
    state = random_bits();
}

void random_start(uint64_t stream)
{
    const char *seed = getenv("TILEKEY_SEED");
    random_start_fixed(stream);
    state += seed ? strtoull(seed, NULL, 10) : 0;
}

/* SplitMix64. */
uint64_t random_bits(void)
{
    uint64_t x = state += 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

int64_t random_between(int64_t least, int64_t most)
{
    return least + (int64_t)(random_bits() % (uint64_t)(most - least + 1));
}

bool one_in(int64_t n)
{
    return random_between(1, n) == 1;
}

/* Near enough, and without libm, so that a seed gives the same data on every machine. */
double random_normal(void)
{
    int64_t sum = 0;
    for (int i = 0; i < 3; i++)
        sum += random_between(-(1 << 30), 1 << 30);
    return (double)sum * 0x1p-30;
}

int64_t random_length(int64_t most)
{
    int64_t length = random_between(1, most);
    if (one_in(4)) {
        length = random_between(1, 9);
    } else if (one_in(2)) {
        length = 16 << random_between(0, 5);
        length += random_between(-1, 1);
    }
    return length < most ? length : most;
}

void fill_normal(const tk_tensor *t, double scale, int64_t specials)
{
    static const double values[] = {NAN, INFINITY, -INFINITY, 0,     -0.0,
                                    0.5, -2.5,     3e38,      1e-40, -100};
    for (int64_t i = 0; i < element_count(t); i++) {
        if (!specials || !one_in(specials))
            set_number(t, i, random_normal() * scale);
        else if (one_in(2))
            set_number(t, i, values[random_between(0, sizeof values / sizeof *values - 1)]);
        else
            set_bits(t, i, random_bits());
    }
}

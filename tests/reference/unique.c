#include <math.h>
#include <stdlib.h>

#include "tests/reference/reference.h"

typedef struct item {
    long double value; /* holds any int64 or f64 */
    int64_t index;
    int64_t first; /* the index of the first that equals it */
} item;

static int by_value(const void *a, const void *b)
{
    const item *x = a, *y = b;
    if (!isnan(x->value) != !isnan(y->value))
        return isnan(x->value) ? 1 : -1;
    return x->value < y->value ? -1 : x->value > y->value ? 1 : x->index < y->index ? -1 : 1;
}

static int by_first(const void *a, const void *b)
{
    const item *x = a, *y = b;
    return (x->first > y->first) - (x->first < y->first);
}

void reference_unique(const void *arguments)
{
    const tk_unique_args *args = arguments;
    const tk_tensor *input = args->input;
    const bool integers = input->dtype >= TK_INT8;
    const int64_t n = element_count(input);
    item *items = calloc((size_t)n + 1, sizeof *items);
    for (int64_t i = 0; i < n; i++) {
        const long double value = input->dtype == TK_UINT64 ? (long double)get_bits(input, i)
                                  : integers                ? (long double)get_integer(input, i)
                                                            : get_number(input, i);
        items[i] = (item){args->order == TK_DESCENDING ? -value : value, i, i};
    }
    qsort(items, (size_t)n, sizeof *items, by_value);
    for (int64_t i = 1; i < n; i++)
        if (items[i].value == items[i - 1].value ||
            (isnan(items[i - 1].value) && !args->distinct_nans))
            items[i].first = items[i - 1].first;
    if (args->order == TK_FIRST_SEEN)
        qsort(items, (size_t)n, sizeof *items, by_first);

    int64_t count = 0;
    for (int64_t i = 0, start = 0; i < n; i++) {
        if (i == 0 || items[i].first != items[i - 1].first) {
            start = i;
            if (args->first_indices)
                set_bits(args->first_indices, count, (uint64_t)items[i].first);
            if (integers)
                set_bits(args->output, count++, (uint64_t)get_integer(input, items[i].index));
            else
                set_number(args->output, count++, get_number(input, items[i].index) + 0.0);
        }
        if (args->counts)
            set_bits(args->counts, count - 1, (uint64_t)(i - start + 1));
        if (args->inverse)
            set_bits(args->inverse, items[i].index, (uint64_t)count - 1);
    }
    set_bits(args->count, 0, (uint64_t)count);
    free(items);
}

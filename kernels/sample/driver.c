/* sample's driver. Nothing is sorted: a cheap bound leaves a short list of tokens, and each cut-off
 * is found by bisection on that. Weights are integers, so their sums have no order. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/sample/sample_stages.h"
#include "kernels/shared/index.h"
#include "kernels/shared/strided_copy.h"

#define LOG2E 1.44269502f

/* It is large, so it takes no initialiser. */
typedef struct row {
    const call *call;
    const sample_tiling *tiling;
    const sample_stages *stages;
    int64_t number;
    list all, room; /* the logits' keys; and memory for a list of some of them */
    int32_t best;   /* the largest key */
    float max;      /* its logit */
    int64_t groups; /* token i is in group i mod SAMPLE_TILE */
    _Alignas(CACHE_LINE) int32_t maxima[SAMPLE_TILE]; /* of each group's keys */
} row;

/* ---- The row's tensors ---- */

static bool has(const row *r, int tensor)
{
    return r->tiling->tensors[tensor].dtype != TK_NO_DTYPE;
}

static char *element_of(const row *r, int tensor, int64_t column)
{
    return r->call->buffers[tensor] + offset_at(&r->tiling->tensors[tensor], r->number, column);
}

static float real_setting(const row *r, int tensor, float absent)
{
    return has(r, tensor) ? *(const float *)element_of(r, tensor, 0) : absent;
}

static int64_t integer_setting(const row *r, int tensor)
{
    return has(r, tensor) ? read_index(element_of(r, tensor, 0), r->tiling->tensors[tensor].dtype)
                          : 0;
}

static void write_integer(const row *r, int tensor, int64_t column, int64_t value)
{
    if (r->tiling->tensors[tensor].dtype == TK_INT32)
        *(int32_t *)element_of(r, tensor, column) = (int32_t)value;
    else if (has(r, tensor))
        *(int64_t *)element_of(r, tensor, column) = value;
}

/* ---- Lists ---- */

static float logit_of(int32_t key)
{
    const int32_t bits = key < 0 ? key ^ INT32_MAX : key;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static void pad(int32_t *keys, int64_t count)
{
    for (int64_t i = count; i % LIST_PADDING != 0; i++)
        keys[i] = NO_KEY;
}

static void read_row(row *r)
{
    const operand *logits = &r->tiling->tensors[TK_SAMPLE_LOGITS];
    const int64_t size = dtype_bytes(logits->dtype), count = r->all.count;
    enum { RUN = COPY_TILE_BYTES / 4 < SAMPLE_TILE ? COPY_TILE_BYTES / 4 : SAMPLE_TILE };
    copy_tile tile;
    for (int i = 0; i < SAMPLE_TILE; i++)
        r->maxima[i] = NO_KEY;
    for (int64_t at = 0; at < count; at += RUN) {
        const int64_t n = min64(RUN, count - at);
        const char *run = element_of(r, TK_SAMPLE_LOGITS, at);
        r->stages->read(r->all.keys + at, r->maxima + at % SAMPLE_TILE,
                        copy_in(&tile, run, logits->stride[1], size, n), n);
    }
    pad(r->all.keys, count);
    r->best = r->stages->largest(r->maxima, r->groups);
    r->max = logit_of(r->best);
}

static list keep_from(const row *r, list from, int32_t least)
{
    list kept = r->room;
    r->stages->keep_from(&kept, from, least);
    pad(kept.keys, kept.count);
    return kept;
}

typedef int64_t measure(const int32_t *keys, int64_t count, int32_t least);

/* The highest cut-off from `low` to `high` that leaves at least so much. `low` does. */
static int32_t cut_off(measure *left, const int32_t *keys, int64_t count, int64_t wanted,
                       int64_t low, int64_t high)
{
    while (low < high) {
        const int64_t middle = high - (high - low) / 2;
        if (left(keys, count, (int32_t)middle) >= wanted)
            low = middle;
        else
            high = middle - 1;
    }
    return (int32_t)low;
}

/* The k largest and their ties. The k-th largest of the groups' maxima is a bound for them. */
static list keep_largest(const row *r, int64_t k)
{
    measure *count = r->stages->count_from;
    int32_t bound = NO_KEY + 1;
    list some = r->all;
    if (k <= r->groups) {
        bound = cut_off(count, r->maxima, r->groups, k, bound, r->best);
        some = keep_from(r, some, bound);
    }
    return keep_from(r, some, cut_off(count, some.keys, some.count, k, bound, r->best));
}

/* ---- The draw ---- */

static int64_t first_largest(const row *r)
{
    int64_t first = r->all.count;
    for (int64_t group = 0; group < r->groups; group++)
        for (int64_t i = group; r->maxima[group] == r->best && i < first; i += SAMPLE_TILE)
            first = r->all.keys[i] == r->best ? i : first;
    return first;
}

static uint64_t splitmix64(uint64_t state, uint64_t position)
{
    uint64_t x = state + (position + 1) * 0x9E3779B97F4A7C15;
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

/* The seed is scrambled first, so that nearby seeds do not give one stream at two offsets. */
static int64_t random_below(const row *r, int64_t limit)
{
    const uint64_t state = splitmix64((uint64_t)integer_setting(r, TK_SAMPLE_SEEDS), 0);
    const uint64_t bits = splitmix64(state, (uint64_t)integer_setting(r, TK_SAMPLE_POSITIONS));
    return (int64_t)((unsigned __int128)bits * (uint64_t)limit >> 64);
}

/* Lays the weights from `least` up end to end, and returns the token at a place along them. */
static int64_t token_at(const row *r, list weights, int32_t least, int64_t place)
{
    int64_t i = 0;
    for (int64_t span = 64 * LIST_PADDING; span >= LIST_PADDING; span /= 64) {
        for (int64_t sum; i + span < weights.count; i += span, place -= sum) {
            sum = r->stages->sum_from(weights.keys + i, span, least);
            if (sum > place)
                break;
        }
    }
    while (weights.keys[i] < least || (place -= weights.keys[i]) >= 0)
        i++;
    return weights.tokens ? weights.tokens[i] : i;
}

static int64_t draw(const row *r)
{
    const sample_stages *stages = r->stages;
    const float temperature = real_setting(r, TK_SAMPLE_TEMPERATURE, 1),
                top_p = real_setting(r, TK_SAMPLE_TOP_P, 1),
                min_p = real_setting(r, TK_SAMPLE_MIN_P, 0);
    const int64_t top_k = integer_setting(r, TK_SAMPLE_TOP_K);
    if (!(temperature > 0) || !isfinite(r->max))
        return first_largest(r);

    list some = top_k > 0 && top_k < r->all.count ? keep_largest(r, top_k) : r->all;
    const float factor = fmaxf(fminf(LOG2E / temperature, FLT_MAX), FLT_MIN);
    stages->weigh(r->room.keys, some.keys, some.count, r->max, factor);
    some.keys = r->room.keys;
    pad(some.keys, some.count);
    int32_t least = min_p > 0 ? (int32_t)ceilf(fminf(min_p, 1) * (float)WHOLE_WEIGHT) : 1;
    int64_t total = stages->sum_from(some.keys, some.count, least);
    if (top_p < 1) {
        /* Weights up to (total - wanted) / count cannot add up to more than may be dropped. */
        const int64_t wanted = max64(1, (int64_t)ceil(fmax(top_p, 0) * (double)total));
        least = (int32_t)max64(least, (total - wanted) / some.count + 1);
        some = keep_from(r, some, least);
        least = cut_off(stages->sum_from, some.keys, some.count, wanted, least, WHOLE_WEIGHT);
        total = stages->sum_from(some.keys, some.count, least);
    }
    return token_at(r, some, least, random_below(r, total));
}

/* ---- Log-probabilities ---- */

/* A maths library's logarithm differs between CPUs. This is 2 atanh((m - 1) / (m + 1)). */
static double logarithm(double x)
{
    int exponent;
    const double m = 2 * frexp(x, &exponent), z = (m - 1) / (m + 1);
    double series = 0;
    for (int n = 21; n > 0; n -= 2)
        series = series * (z * z) + 1.0 / n;
    return 2 * z * series + (exponent - 1) * M_LN2;
}

static double log_of_sum(const row *r)
{
    if (!isfinite(r->max))
        return NAN;
    double sum = 0;
    for (int64_t at = 0; at < r->all.count; at += SAMPLE_TILE)
        sum += r->stages->sum_powers(r->all.keys + at, min64(SAMPLE_TILE, r->all.count - at),
                                     r->max, LOG2E);
    return logarithm(sum);
}

/* An insertion sort, which keeps equal keys in the order of their tokens. */
static void find_likeliest(const row *r, int32_t *tokens, int64_t n)
{
    const list some = keep_largest(r, n);
    for (int64_t i = 0; i < some.count; i++) {
        int64_t place = min64(i, n);
        for (; place > 0 && r->all.keys[tokens[place - 1]] < some.keys[i]; place--)
            tokens[place] = tokens[place - 1];
        tokens[place] = some.tokens[i];
    }
}

static void report(const row *r, int64_t token)
{
    const int64_t n = r->tiling->top_n;
    int32_t tokens[1 + MAX_TOP_N + 1] = {(int32_t)token}; /* the last is for one that drops out */
    if (n > 0)
        find_likeliest(r, tokens + 1, n);
    for (int64_t i = 0; i < n; i++)
        write_integer(r, TK_SAMPLE_TOP_TOKENS, i, tokens[1 + i]);
    if (!has(r, TK_SAMPLE_LOGPROBS))
        return;
    const double log_sum = log_of_sum(r);
    for (int64_t i = 0; i <= n; i++)
        *(float *)element_of(r, TK_SAMPLE_LOGPROBS, i) =
            isnan(log_sum) ? NAN
                           : (float)((double)logit_of(r->all.keys[tokens[i]]) - r->max - log_sum);
}

/* ---- Blocks ---- */

static void run(const call *c, const task *k)
{
    const sample_tiling *t = tiling_of(c);
    const range share = units_of(c, k);
    if (range_length(share) == 0)
        return;
    int32_t *lists = (int32_t *)(c->workspace + k->worker * 3 * t->list_bytes);
    row r;
    r.call = c;
    r.tiling = t;
    r.stages = stages_of(c);
    r.all = (list){lists, NULL, t->vocabulary};
    r.room = (list){lists + t->list_bytes / 4, lists + t->list_bytes / 2};
    r.groups = min64(t->vocabulary, SAMPLE_TILE);
    for (r.number = share.first; r.number < share.end; r.number++) {
        read_row(&r);
        const int64_t token =
            has(&r, TK_SAMPLE_CHOICES) ? integer_setting(&r, TK_SAMPLE_CHOICES) : draw(&r);
        write_integer(&r, TK_SAMPLE_TOKENS, 0, token);
        if (has(&r, TK_SAMPLE_RANKS))
            write_integer(&r, TK_SAMPLE_RANKS, 0,
                          r.stages->count_from(r.all.keys, r.all.count, r.all.keys[token]));
        if (has(&r, TK_SAMPLE_LOGPROBS) || has(&r, TK_SAMPLE_TOP_TOKENS))
            report(&r, token);
    }
}

static tk_status check(call *c, tk_error *error)
{
    const sample_tiling *t = tiling_of(c);
    const operand *choices = &t->tensors[TK_SAMPLE_CHOICES];
    return tk_check_index_matrix(c->buffers[TK_SAMPLE_CHOICES], choices, "choices",
                                 choices->dtype ? t->rows : 0, 1, t->vocabulary, "logits", error);
}

const driver tk_sample_driver = {.check = check, .run = run};

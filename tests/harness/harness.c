#include "tests/harness/harness.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/harness/key_cover.h"
#include "tests/harness/recipe.h"

enum { MAX_KERNELS = 1024 };

static bool kernel_reached[MAX_TEST_TARGETS][MAX_KERNELS];
static unsigned splits_reached;

/* One way of running an example. */
typedef struct trial {
    const example *example;
    snapshot before, expected, got;
    tk_options options;
    tk_plan plan;
    tk_call call;
    int64_t bounds[64];
    unsigned number;
    const costs *costs; /* NULL for this machine's */
} trial;

static void report_trial(const trial *t)
{
    print_error("%s, key %#" PRIx64 " on %s, split %s, %d blocks, %d workers, tile %" PRId64
                ", streaming %" PRId64 "\n",
                t->example->op->name, tk_plan_key(&t->plan), tk_plan_isa(&t->plan),
                tk_plan_split(&t->plan), tk_plan_blocks(&t->plan), tk_plan_workers(&t->plan),
                t->options.tile_bytes, t->options.streaming);
    print_example(t->example);
}

/* The first byte from `at` on where two snapshots differ, or else their size. */
static size_t next_difference(const snapshot *a, const snapshot *b, size_t at)
{
    enum { STRIDE = 1024 };
    while (at < a->size) {
        if (at % STRIDE == 0 && at + STRIDE <= a->size &&
            memcmp(a->bytes + at, b->bytes + at, STRIDE) == 0)
            at += STRIDE;
        else if (a->bytes[at] == b->bytes[at])
            at++;
        else
            break;
    }
    return at;
}

/* Runs each block from the state in which its phase began, and puts their changes together. */
static void run_blocks_alone(trial *t)
{
    snapshot start = {0}, merged = {0};
    for (int phase = 0; phase < tk_plan_phases(&t->plan); phase++) {
        take_snapshot(&start, t->example);
        take_snapshot(&merged, t->example);
        for (int block = tk_plan_blocks(&t->plan) - 1; block >= 0; block--) {
            restore_snapshot(t->example, &start);
            tk_run_block(&t->call, phase, block, (block + phase) % tk_plan_workers(&t->plan));
            take_snapshot(&t->got, t->example);
            for (size_t i = 0; (i = next_difference(&t->got, &start, i)) < start.size; i++) {
                if (merged.bytes[i] != start.bytes[i]) {
                    report_trial(t);
                    FAIL_TEST("in phase %d, block %d and a later one both wrote byte %zu", phase,
                              block, i);
                }
                merged.bytes[i] = t->got.bytes[i];
            }
        }
        restore_snapshot(t->example, &merged);
    }
    free(start.bytes);
    free(merged.bytes);
}

static void one_by_one(void *context, int32_t count, void (*run)(void *, int32_t), void *argument)
{
    (void)context;
    for (int32_t i = 0; i < count; i++)
        run(argument, i);
}

static void compare(trial *t)
{
    take_snapshot(&t->got, t->example);
    const size_t i = next_difference(&t->got, &t->expected, 0);
    if (i == t->got.size)
        return;
    report_trial(t);
    FAIL_TEST("byte %zu of the outputs' pages is %#x, but the reference has %#x; it was %#x", i,
              t->got.bytes[i] & 255, t->expected.bytes[i] & 255, t->before.bytes[i] & 255);
}

typedef enum manner { IN_TURN, IN_PIECES, ALONE, ON_THREADS } manner;

/* Shares of random lengths, where the split takes them. */
static void set_random_shares(trial *t)
{
    const plan *p = (const plan *)&t->plan;
    if (p->op->splits[p->split].runs_in == EQUAL_BLOCKS || p->blocks >= COUNT_OF(t->bounds) ||
        p->units == 0)
        return;
    t->bounds[p->blocks] = p->units;
    for (int b = p->blocks - 1; b >= 0; b--)
        t->bounds[b] = b > 0 ? random_between(b, t->bounds[b + 1] - 1) : 0;
    assert_int_equal(tk_set_shares(&t->call, t->bounds, p->blocks + 1, NULL), TK_OK);
}

/* Last piece first, which is how a thread takes another's. */
static void run_in_pieces(trial *t)
{
    const call *c = (const call *)&t->call;
    const plan *p = c->plan;
    const int pieces = p->op->splits[p->split].runs_in == PIECES && p->blocks > 1
                           ? (int)random_between(2, MAX_PIECES)
                           : 1;
    for (int phase = 0; phase < p->phases; phase++)
        for (int i = p->blocks * pieces - 1; i >= 0; i--)
            p->kernel->driver->run(
                c, &(const task){phase, i / pieces, i % p->workers, i % pieces, pieces,
                                 .follows = i + p->workers < p->blocks * pieces});
}

/* Returns false if the split does not apply. */
static bool run_trial(trial *t, int target_index, manner how)
{
    const example *e = t->example;
    const target *on = test_target(target_index);
    tk_error error;
    const tk_status status =
        tk_plan_on_target(&t->plan, on, t->costs, e->op, e->args, &t->options, &error);
    if (status == TK_ERROR_UNSUPPORTED && strstr(error.message, "does not apply"))
        return false;
    if (status != TK_OK) {
        print_example(e);
        FAIL_TEST("%s", error.message);
    }
    const plan *p = (const plan *)&t->plan;
    kernel_reached[target_index][p->kernel - tk_kernel_table(on, p->op)->kernels] = true;
    splits_reached |= 1U << p->split;

    const size_t bytes = tk_plan_workspace(&t->plan);
    guarded workspace = bytes ? guarded_make((int64_t)bytes, 1) : (guarded){0};
    void *buffers[TK_MAX_TENSORS];
    example_buffers(e, buffers);
    restore_snapshot(e, &t->before);
    if (tk_bind(&t->call, &t->plan, buffers, workspace.data, bytes, &error) != TK_OK)
        FAIL_TEST("%s", error.message);
    if (p->blocks > 1 && one_in(3))
        set_random_shares(t);
    if (how == ALONE)
        run_blocks_alone(t);
    else if (how == IN_PIECES)
        run_in_pieces(t);
    else
        tk_run(&t->call, how == ON_THREADS ? NULL : &(const tk_executor){one_by_one});
    compare(t);
    guarded_free(&workspace);
    return true;
}

/* Some kernels serve one kind of core, and the tests may run on the other. */
static const costs *costs_of_kind(unsigned kind)
{
    static costs other;
    other = tk_default_costs;
    other.core.stream_speed = other.core.vector_units = 2;
    return kind % 2 ? &other : &tk_default_costs;
}

static void try_split(trial *t, const char *split_name)
{
    int targets = 0;
    for (int i = 0; test_target(i); i++)
        targets += has_own_kernels(test_target(i), t->example->op);
    int64_t until_alone = random_between(0, targets - 1);
    for (int i = 0; test_target(i); i++) {
        if (!has_own_kernels(test_target(i), t->example->op))
            continue;
        t->options = (tk_options){sizeof t->options, .split = split_name, .threads = 1};
        t->costs = costs_of_kind(t->number);
        if (!run_trial(t, i, IN_TURN))
            continue;
        t->costs = costs_of_kind(t->number + 1);
        t->options.blocks = (int32_t)ONE_OF(2, 3, 5, 8, 33);
        t->options.threads = (int32_t)ONE_OF(1, 2, 4, 64);
        t->options.tile_bytes = ONE_OF(0, 1, 200, 3000);
        t->options.l2_bytes = ONE_OF(0, 4096);
        t->options.streaming = ONE_OF(TK_STREAM_NEVER, TK_STREAM_ALWAYS);
        run_trial(t, i, until_alone-- == 0 ? ALONE : one_in(2) ? IN_PIECES : IN_TURN);
    }
    t->costs = NULL;
    t->options.threads = t->options.blocks = 2;
    t->options.schedule = ONE_OF(TK_SCHEDULE_CLAIMED, TK_SCHEDULE_FIXED);
    run_trial(t, 0, ON_THREADS);
}

#define REFERENCE_IF(operator_name)               \
    if (strcmp(e->op->name, #operator_name) == 0) \
        reference_##operator_name(e->args);

static void protect_inputs(const example *e, int protection)
{
    for (int i = 0; tk_operator_tensor(e->op, i); i++)
        if (e->memory[i].pages && tk_operator_tensor(e->op, i)->role == TK_INPUT)
            guarded_protect(&e->memory[i], protection);
}

static trial start_trials(example *e)
{
    static unsigned started;
    trial t = {.example = e, .number = started++, .options.size = sizeof(tk_options)};
    protect_inputs(e, PROT_READ);
    take_snapshot(&t.before, e);
    TK_OPERATORS(REFERENCE_IF)
    take_snapshot(&t.expected, e);
    return t;
}

static void end_trials(trial *t)
{
    protect_inputs(t->example, PROT_READ | PROT_WRITE);
    free(t->before.bytes);
    free(t->expected.bytes);
    free(t->got.bytes);
}

void check_example(example *e)
{
    trial t = start_trials(e);
    assert_true(run_trial(&t, 0, ON_THREADS));
    for (int i = 0; tk_operator_split(e->op, i); i++)
        try_split(&t, tk_operator_split(e->op, i)->name);
    end_trials(&t);
}

void check_on_cores(example *e, const char *split_name, int cores)
{
    trial t = start_trials(e);
    t.options.split = split_name;
    t.options.threads = t.options.blocks = cores;
    run_trial(&t, 0, ALONE);
    restore_snapshot(e, &t.before);
    end_trials(&t);
}

tk_plan plan_example(const example *e, tk_options options)
{
    tk_plan planned;
    tk_error error;
    options.size = sizeof options;
    if (tk_plan_operator(&planned, e->op, e->args, &options, &error) != TK_OK) {
        print_example(e);
        FAIL_TEST("%s", error.message);
    }
    return planned;
}

tk_tensor *add_indices_below(example *e, const char *name, int64_t limit, int rank,
                             const int64_t *shape)
{
    tk_tensor *t = example_add(e, name, one_in(2) ? TK_INT32 : TK_INT64, rank, shape);
    for (int64_t i = 0; i < element_count(t); i++)
        set_bits(t, i, (uint64_t)random_between(0, limit - 1));
    return t;
}

int key_field(const char *op, const char *field, uint64_t key)
{
    const tk_key_field *f;
    for (int i = 0; (f = tk_operator_key_field(tk_operator_named(op), i)); i++)
        if (strcmp(f->name, field) == 0)
            return (int)(key >> f->shift & ((UINT64_C(1) << f->bits) - 1));
    FAIL_TEST("%s has no key field %s", op, field);
}

static void assert_all_reached(const tk_operator *op)
{
    for (int i = 0; test_target(i); i++) {
        if (!has_own_kernels(test_target(i), op))
            continue;
        const kernel_table *table = tk_kernel_table(test_target(i), (const operator_def *)op);
        assert_in_range(table->count, 1, MAX_KERNELS);
        for (int k = 0; k < table->count; k++)
            if (!kernel_reached[i][k])
                FAIL_TEST("no plan reached kernel %#" PRIx64 " on %s", table->kernels[k].key,
                          test_target(i)->name);
    }
    for (int i = 0; tk_operator_split(op, i); i++)
        if (!(splits_reached >> i & 1))
            FAIL_TEST("split %s never applied", tk_operator_split(op, i)->name);
}

/* For `./dev digests`, which picks calls for the corpus from the file that this names. */
static void offer_as_candidate(const example *e)
{
    const char *path = getenv("TILEKEY_CANDIDATES");
    if (!path)
        return;
    FILE *file = fopen(path, "a");
    assert_non_null(file);
    recipe r;
    recipe_of_example(&r, e);
    print_recipe(file, &r);
    fclose(file);
}

void check_every_key(const char *name, example_maker *make, int rounds)
{
    const uint64_t common =
        KEY_FIELD(TK_KEY_SPLIT_SHIFT, 15) | KEY_FIELD(TK_KEY_OPERATOR_SHIFT, 255);
    const tk_operator *op = tk_operator_named(name);
    print_test_targets();
    memset(kernel_reached, 0, sizeof kernel_reached);
    splits_reached = 0;

    static example e;
    static key_cover cover;
    key_cover_start(&cover, op, tk_kernel_table(test_target(0), (const operator_def *)op)->mask);
    for (uint64_t key; key_cover_next(&cover, &key);) {
        for (int round = 0; round < rounds; round++) {
            random_start(key * 1000003 + (uint64_t)round);
            if (!make(&e, key))
                break;
            key_cover_mark(&cover);
            const tk_plan planned = plan_example(&e, (tk_options){0});
            assert_int_equal(tk_plan_key(&planned) & ~common, key);
            offer_as_candidate(&e);
            check_example(&e);
        }
    }
    example_free(&e);
    assert_all_reached(op);
}

/* Every planner, and then every driver on what was accepted.
 *
 * An input picks a call of the corpus and edits it, so that most calls are nearly right. A refusal
 * must be a sentence and write nothing. A call that is accepted, and small enough, runs in buffers
 * of exactly its size, and must give the bytes that the portable target gives on one block. */
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/edits.h"
#include "tests/fuzz/enclosure.h"
#include "tests/harness/random.h"
#include "tests/reference/numbers.h"
#include "tiling/base/dtype.h"
#include "tiling/base/partition.h"

enum { USUAL_ELEMENTS = 1200, MAX_ELEMENTS = 1 << 15, MAX_SPAN = 1 << 20, MAX_WORKSPACE = 1 << 24 };

static void require_sentence(const draft *d, tk_status status, const tk_error *error)
{
    REQUIRE(status == error->status && status > TK_OK && status < TK_ERROR_MEMORY);
    REQUIRE(strncmp(error->message, d->recipe.op->name, strlen(d->recipe.op->name)) == 0);
    REQUIRE(!strstr(error->message, "has no kernel") && !strstr(error->message, "(null)"));
}

static void check_account(const tk_plan *planned)
{
    const int blocks = tk_plan_blocks(planned);
    REQUIRE(tk_plan_phases(planned) >= 1 && tk_plan_workers(planned) >= 1 &&
            tk_plan_workers(planned) <= blocks);
    REQUIRE(tk_plan_bytes_read(planned) >= 0 && tk_plan_bytes_written(planned) >= 0);
    int64_t first, end;
    REQUIRE(tk_plan_share(planned, blocks - 1, &first, &end) && first >= 0 && end >= first);
    tk_candidate c;
    for (int i = 0; tk_plan_candidate(planned, i, &c); i++)
        REQUIRE(c.reason && (!c.applies || (c.nanoseconds >= 0 && c.nanoseconds < 1e300)));
    char why[512];
    REQUIRE(tk_plan_why(planned, why, sizeof why) < (int)sizeof why);
}

/* A tensor's memory, worked out here and not taken from the plan. */
typedef struct span {
    int64_t before, bytes;
} span;

static span span_of(const tk_tensor *t)
{
    const int64_t pack = dtype_bytes(t->dtype);
    if (!t->strided || element_count(t) == 0)
        return (span){0, pack_count(t) * pack};
    span s = {0, pack};
    for (int d = 0; d < t->rank; d++) {
        const int64_t packs =
            t->shape[d] / (d == t->rank - 1 ? tk_dtype_about(t->dtype)->elements : 1);
        const int64_t reach = (packs - 1) * t->strides[d] * pack;
        s.before -= min64(reach, 0);
        s.bytes += llabs(reach);
    }
    return s;
}

/* A tensor that the argument struct is too short to hold has not been checked. */
static bool is_passed(const draft *d, int i)
{
    return d->recipe.tensors[i].dtype &&
           tk_operator_tensor(d->recipe.op, i)->offset + sizeof(void *) <=
               *(const size_t *)d->recipe.args;
}

/* Few inputs may be slow, or there would be no time for the others. */
static bool is_small(const draft *d)
{
    const int64_t most = d->seed == 200 ? MAX_ELEMENTS : USUAL_ELEMENTS;
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        if (is_passed(d, i) && (element_count(&d->recipe.tensors[i]) > most ||
                                span_of(&d->recipe.tensors[i]).bytes > MAX_SPAN))
            return false;
    return true;
}

typedef struct memory {
    char *start[TK_MAX_TENSORS];
    size_t bytes[TK_MAX_TENSORS];
    void *buffers[TK_MAX_TENSORS];
} memory;

static void make_memory(memory *m, const draft *d)
{
    *m = (memory){0};
    random_start_fixed(d->seed);
    for (int i = 0; i < TK_MAX_TENSORS; i++) {
        if (!is_passed(d, i))
            continue;
        tk_tensor t = d->recipe.tensors[i];
        const span s = span_of(&t);
        m->bytes[i] = (size_t)s.bytes;
        m->start[i] = malloc(m->bytes[i]);
        m->buffers[i] = t.data = m->start[i] + s.before;
        for (int64_t at = 0; at < s.bytes; at += 8) {
            const uint64_t bits = random_bits() & d->data_mask;
            memcpy(m->start[i] + at, &bits, (size_t)min64(8, s.bytes - at));
        }
        const int listed = INDEX_DTYPES >> t.dtype & 1 ? d->recipe.listed[i] : 0;
        for (int64_t k = 0; listed && k < element_count(&t); k++)
            set_bits(&t, k, (uint64_t)d->recipe.values[i][k % listed]);
    }
}

static void backwards(void *context, int32_t count, void (*task)(void *, int32_t), void *argument)
{
    (void)context;
    while (count-- > 0)
        task(argument, count);
}

static tk_status run(const draft *d, const tk_plan *planned, const memory *m)
{
    const size_t bytes = tk_plan_workspace(planned);
    char *workspace = memset(malloc(bytes + 1), (int)d->seed, bytes + 1);
    tk_call bound;
    tk_error error;
    const tk_status status = tk_bind(&bound, planned, m->buffers, workspace + 1, bytes, &error);
    if (status != TK_OK)
        require_sentence(d, status, &error);
    tk_run(&bound, &(const tk_executor){backwards});
    REQUIRE((status == TK_OK) == (tk_call_split(&bound) != NULL));
    free(workspace);
    return status;
}

static void run_and_compare(const draft *d, const tk_plan *planned)
{
    const tk_options plainest = {sizeof plainest, "portable", .threads = 1, .blocks = 1};
    tk_plan plain;
    REQUIRE(tk_plan_operator(&plain, d->recipe.op, d->recipe.args, &plainest, NULL) == TK_OK);
    if (tk_plan_workspace(planned) > MAX_WORKSPACE || tk_plan_workspace(&plain) > MAX_WORKSPACE)
        return;
    memory got, expected;
    make_memory(&got, d);
    make_memory(&expected, d);
    if (run(d, planned, &got) == TK_OK)
        REQUIRE(run(d, &plain, &expected) == TK_OK);
    for (int i = 0; i < TK_MAX_TENSORS; i++) {
        REQUIRE(!got.start[i] || memcmp(got.start[i], expected.start[i], got.bytes[i]) == 0);
        free(got.start[i]);
        free(expected.start[i]);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static draft d;
    draft_from_bytes(&d, data, size);
    if (getenv("TILEKEY_SHOW_CALL"))
        print_draft(&d);
    tk_plan planned;
    tk_error error;
    const tk_status status =
        tk_plan_operator(&planned, d.recipe.op, d.recipe.args, &d.options, &error);
    if (status != TK_OK) {
        require_sentence(&d, status, &error);
        return 0;
    }
    check_account(&planned);
    if (is_small(&d))
        run_and_compare(&d, &planned);
    return 0;
}

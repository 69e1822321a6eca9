/* Prints the corpus anew: all its calls with today's digests, and then each call from a file of
 * candidates that has a trait which no earlier call has. */
#include <stdlib.h>
#include <string.h>

#include "tests/harness/corpus.h"
#include "tests/harness/harness.h"

/* A candidate should fill a few vectors, and still be quick under an emulator. */
enum { LEAST_ELEMENTS = 200, MOST_ELEMENTS = 8000 };

typedef struct trait {
    const void *part; /* of a descriptor or a kernel table */
    int64_t value;
} trait;

static int note(const void *part, int64_t value)
{
    static trait seen[1 << 14];
    static int count;
    for (int i = 0; i < count; i++)
        if (seen[i].part == part && seen[i].value == value)
            return 0;
    assert_true(count < COUNT_OF(seen));
    seen[count++] = (trait){part, value};
    return 1;
}

/* Its kernel; each field of its key, and beyond the base each two, as those may choose a stage;
 * each tensor's dtype; and each attribute's choice or kind. Returns how many are new. */
static int note_traits(const example *e)
{
    const tk_plan planned = plan_example(e, (tk_options){0});
    int news = note(((const plan *)&planned)->kernel, 0);
    const tk_key_field *field, *other;
    for (int i = 0; (field = tk_operator_key_field(e->op, i)); i++) {
        for (int k = i; (other = tk_operator_key_field(e->op, k)) && (k == i || field->shift > 0);
             k++)
            news += note(
                field, k << 20 | key_field(e->op->name, other->name, tk_plan_key(&planned)) << 10 |
                           key_field(e->op->name, field->name, tk_plan_key(&planned)));
    }
    for (int i = 0; tk_operator_tensor(e->op, i); i++)
        news += note(tk_operator_tensor(e->op, i), e->tensors[i].dtype);
    const tk_attribute_info *info;
    for (int i = 0; (info = tk_operator_attribute(e->op, i)); i++) {
        const void *at = e->args + info->offset;
        news += note(info, info->kind == TK_NUMBER ? ((const tk_scalar *)at)->kind
                                                   : *(const int32_t *)at);
    }
    return news;
}

static bool has_a_good_size(const recipe *r)
{
    int64_t most = 0;
    for (int i = 0; i < TK_MAX_TENSORS; i++)
        most = max64(most, element_count(&r->tensors[i]));
    return most >= LEAST_ELEMENTS && most <= MOST_ELEMENTS;
}

static uint64_t print_entry(example *e, const recipe *r)
{
    check_example(e);
    const uint64_t digest = digest_outputs(e);
    printf("%016" PRIx64 " ", digest);
    print_recipe(stdout, r);
    return digest;
}

static int add_candidates(example *e, FILE *candidates, bool of_any_size)
{
    int added = 0;
    rewind(candidates);
    for (char line[4096]; fgets(line, sizeof line, candidates);) {
        recipe r;
        parse_recipe(&r, line);
        if (has_a_good_size(&r) != of_any_size && cook(e, &r, CONTIGUOUS) && note_traits(e)) {
            print_entry(e, &r);
            added++;
        }
    }
    return added;
}

int main(int argc, char **argv)
{
    static example e;
    FILE *candidates = argc == 2 ? fopen(argv[1], "r") : NULL;
    if (!candidates) {
        fputs("usage: update_corpus CANDIDATES\n", stderr);
        return EXIT_FAILURE;
    }
    setenv("CMOCKA_TEST_ABORT", "1", true); /* or a failure outside a test would be silent */
    puts("# The digest of each call's outputs, and the call. See docs/testing.md.");
    int changed = 0;
    for (int i = 0; i < corpus_size(); i++) {
        cook_from_corpus(&e, i, false);
        note_traits(&e);
        changed += print_entry(&e, &corpus_at(i)->recipe) != corpus_at(i)->digest;
    }
    int added = add_candidates(&e, candidates, false);
    added += add_candidates(&e, candidates, true);
    fclose(candidates);
    fprintf(stderr, "%d of %d digests changed, and %d calls were added\n", changed, corpus_size(),
            added);
    return EXIT_SUCCESS;
}

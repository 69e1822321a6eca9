/* The same bytes from every compiler, CPU and release: those that the corpus records. */
#include "tests/harness/corpus.h"
#include "tests/harness/harness.h"

static example e;

TEST(every_call_gives_its_recorded_digest)
{
    int wrong = 0;
    print_test_targets();
    for (int i = 0; i < corpus_size(); i++) {
        cook_from_corpus(&e, i, false);
        check_example(&e);
        if (digest_outputs(&e) != corpus_at(i)->digest) {
            print_recipe(stderr, &corpus_at(i)->recipe);
            wrong++;
        }
    }
    if (wrong)
        FAIL_TEST("the %d calls above give other bytes than tests/corpus.txt records", wrong);
}

TEST(the_corpus_reaches_every_kernel)
{
    static const kernel *reached[4096];
    assert_true(corpus_size() <= COUNT_OF(reached));
    for (int i = 0; i < corpus_size(); i++) {
        cook_from_corpus(&e, i, false);
        const tk_plan planned = plan_example(&e, (tk_options){.isa = test_target(0)->name});
        reached[i] = ((const plan *)&planned)->kernel;
    }
    for (int op = 0; op < OPERATOR_COUNT; op++) {
        const kernel_table *table = tk_kernel_table(test_target(0), tk_operators[op]);
        for (const kernel *k = table->kernels; k < table->kernels + table->count; k++) {
            int i = 0;
            while (i < corpus_size() && reached[i] != k)
                i++;
            if (i == corpus_size())
                FAIL_TEST("no call reaches kernel %#" PRIx64 " of %s: run ./dev digests", k->key,
                          tk_operators[op]->about.name);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_call_gives_its_recorded_digest),
        cmocka_unit_test(the_corpus_reaches_every_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

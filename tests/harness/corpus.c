#include "tests/harness/corpus.h"

#include <stdlib.h>

#include "tests/harness/cmocka.h"
#include "tests/harness/random.h"
#include "tests/test_config.h"

enum { MAX_ENTRIES = 4096 };

static corpus_entry entries[MAX_ENTRIES];
static int count;

int corpus_size(void)
{
    if (count > 0)
        return count;
    FILE *file = fopen(CORPUS_PATH, "r");
    if (!file)
        FAIL_TEST("cannot read %s", CORPUS_PATH);
    for (char line[4096], *rest; fgets(line, sizeof line, file);) {
        if (line[0] == '#')
            continue;
        assert_true(count < MAX_ENTRIES);
        entries[count].digest = strtoull(line, &rest, 16);
        parse_recipe(&entries[count++].recipe, rest);
    }
    fclose(file);
    assert_int_not_equal(count, 0);
    return count;
}

const corpus_entry *corpus_at(int index)
{
    assert_in_range(index, 0, corpus_size() - 1);
    return &entries[index];
}

void cook_from_corpus(example *e, int index, bool strided)
{
    const recipe *r = &corpus_at(index)->recipe;
    random_start((uint64_t)index);
    if ((strided && cook(e, r, ANY_STRIDES)) || cook(e, r, CONTIGUOUS))
        return;
    print_recipe(stderr, r);
    FAIL_TEST("this call is in the corpus, but it is refused");
}

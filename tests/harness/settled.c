#include "tests/harness/settled.h"

#include <stdlib.h>
#include <string.h>

#include "tests/harness/cmocka.h"

void settled_free(settled *s)
{
    example_free(&s->example);
    free(s->before.bytes);
    free(s->expected.bytes);
    free(s->got.bytes);
    *s = (settled){0};
}

void settle(settled *s, int index, bool strided)
{
    settled_free(s);
    example *e = &s->example;
    cook_from_corpus(e, index, strided);
    take_snapshot(&s->before, e);
    assert_int_equal(
        tk_apply(e->op, e->args, &(const tk_options){sizeof(tk_options), .threads = 1}, NULL),
        TK_OK);
    take_snapshot(&s->expected, e);
    take_snapshot(&s->got, e);
}

void unsettle(const settled *s)
{
    restore_snapshot(&s->example, &s->before);
}

bool outputs_are(settled *s, const snapshot *wanted)
{
    take_snapshot(&s->got, &s->example);
    return memcmp(s->got.bytes, wanted->bytes, wanted->size) == 0;
}

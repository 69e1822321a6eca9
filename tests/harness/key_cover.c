#include "tests/harness/key_cover.h"

#include <string.h>

#include "tests/harness/cmocka.h"

void key_cover_start(key_cover *c, const tk_operator *op, uint64_t kernel_mask)
{
    memset(c, 0, sizeof *c);
    c->op = op;
    c->kernel_mask = kernel_mask;
    c->combinations = 1;
    for (const tk_key_field *f; (f = tk_operator_key_field(op, c->fields)); c->fields++) {
        assert_true(c->fields < MAX_KEY_FIELDS);
        while (f->values[c->counts[c->fields]].name)
            c->counts[c->fields]++;
        assert_in_range(c->counts[c->fields], 1, MAX_FIELD_VALUES);
        c->combinations *= c->counts[c->fields];
    }
}

static bool has_kernel(const key_cover *c)
{
    for (int i = 0; i < c->kernel_count; i++)
        if (c->kernels[i] == (c->key & c->kernel_mask))
            return true;
    return false;
}

static bool has_pairs(const key_cover *c)
{
    for (int a = 0; a < c->fields; a++)
        for (int b = 0; b <= a; b++)
            if (!(c->pairs[a][c->choices[a]][b] >> c->choices[b] & 1))
                return false;
    return true;
}

/* Going up by a large prime visits every combination once, and changes all the fields at a time. */
bool key_cover_next(key_cover *c, uint64_t *key)
{
    while (c->tried < c->combinations) {
        int64_t n = c->tried++ * 1000003 % c->combinations;
        c->key = 0;
        for (int i = 0; i < c->fields; n /= c->counts[i++]) {
            const tk_key_field *f = tk_operator_key_field(c->op, i);
            c->choices[i] = (int)(n % c->counts[i]);
            c->key |= (uint64_t)f->values[c->choices[i]].value << f->shift;
        }
        *key = c->key;
        if (!has_kernel(c) || !has_pairs(c))
            return true;
    }
    return false;
}

void key_cover_mark(key_cover *c)
{
    if (!has_kernel(c)) {
        assert_true(c->kernel_count < MAX_KERNEL_KEYS);
        c->kernels[c->kernel_count++] = c->key & c->kernel_mask;
    }
    for (int a = 0; a < c->fields; a++)
        for (int b = 0; b <= a; b++)
            c->pairs[a][c->choices[a]][b] |= 1U << c->choices[b];
}

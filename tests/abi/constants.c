/* Prints the numbers that callers and tuning files depend on, one fact to a line. tools/abi.py
 * defines CONSTANTS, as the headers' enumerators and macros. */
#include <inttypes.h>
#include <stdio.h>

#include "tilekey/tilekey.h"

#ifndef CONSTANTS
#define CONSTANTS(X) X(TK_OK)
#endif

static void print_operator(const tk_operator *op)
{
    const tk_tensor_info *tensor;
    for (int i = 0; (tensor = tk_operator_tensor(op, i)); i++)
        printf("%s: %s is buffer %d\n", op->name, tensor->name, i);
    const tk_attribute_info *attribute;
    for (int i = 0; (attribute = tk_operator_attribute(op, i)); i++)
        for (const tk_choice *c = attribute->choices; c && c->name; c++)
            printf("%s: %s %s is %d\n", op->name, attribute->name, c->name, c->value);
    for (int i = 0; tk_operator_split(op, i); i++)
        printf("%s: %s is split %d\n", op->name, tk_operator_split(op, i)->name, i);
    const tk_key_field *field;
    for (int i = 0; (field = tk_operator_key_field(op, i)); i++)
        for (const tk_choice *c = field->values; c->name; c++)
            printf("%s: %s %s is key %#" PRIx64 "\n", op->name, field->name, c->name,
                   (uint64_t)c->value << field->shift);
}

int main(void)
{
#define PRINT(name) printf("%s is %" PRId64 "\n", #name, (int64_t)(name));
    CONSTANTS(PRINT)
    for (int i = 0; tk_operator_at(i); i++)
        print_operator(tk_operator_at(i));
    return 0;
}

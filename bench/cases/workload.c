#include "bench/cases/workload.h"

#include <string.h>

#include "bench/base/errors.h"
#include "bench/base/memory.h"
#include "config.h"

#define DECLARE(name) extern const suite name##_suite;
TK_OPERATORS(DECLARE)

const suite *suite_of(const tk_operator *op)
{
#define MATCH(operator_name)                   \
    if (strcmp(op->name, #operator_name) == 0) \
        return &operator_name##_suite;
    TK_OPERATORS(MATCH)
    die("this command was built without %s", op->name);
}

void expand_x(request *r, const char *dtype)
{
    request_default(r, "x", "%s:%s", dtype, shape_text(&r->shape).chars);
}

void expand_norm(request *r, const char *dtype)
{
    expand_x(r, dtype);
    request_default(r, "residual", "%s:%s", dtype, shape_text(&r->shape).chars);
    request_default(r, "weight", "%s:%" PRId64 ":scales", dtype, r->shape.shape[r->shape.rank - 1]);
}

void expand_shape(request *r)
{
    const suite *s = suite_of(r->op);
    tk_tensor sized = {.dtype = TK_UINT8, .rank = r->shape.rank};
    for (int d = 0; d < sized.rank; d++)
        sized.shape[d] = r->shape.shape[d] ? r->shape.shape[d] : 1;
    if (sized.rank < s->least_rank || sized.rank > s->most_rank)
        die_of_usage("--shape is %s, but for %s it is %s", shape_text(&r->shape).chars, r->op->name,
                     s->shape_help);
    if (tensor_bytes(&sized) < 0 || tensor_bytes(&sized) > INT64_C(1) << 56)
        die("--shape is %s, which is more than 2^56 elements", shape_text(&r->shape).chars);
    s->expand(r, tk_dtype_about(r->dtype ? r->dtype : s->dtype)->name);
}

text axis_name(const tk_operator *op, int rank, int d)
{
    const suite *s = suite_of(op);
    const char *name = !s->any_rank    ? s->axes[d]
                       : d == rank - 1 ? s->axes[1]
                       : d == 0        ? s->axes[0]
                                       : NULL;
    return name ? text_of("%s", name) : text_of("dimension %d", d);
}

/* The public view of the operators' descriptors. */
#include <string.h>

#include "dispatch/target.h"
#include "tiling/planner/arguments.h"

static bool within(int32_t index, int count)
{
    return index >= 0 && index < count;
}

const tk_operator *tk_operator_at(int32_t index)
{
    return within(index, OPERATOR_COUNT) ? &tk_operators[index]->about : NULL;
}

const tk_operator *tk_operator_named(const char *name)
{
    for (int i = 0; name && i < OPERATOR_COUNT; i++)
        if (strcmp(name, tk_operators[i]->about.name) == 0)
            return &tk_operators[i]->about;
    return NULL;
}

const tk_tensor_info *tk_operator_tensor(const tk_operator *op, int32_t index)
{
    const operator_def *def = (const operator_def *)op;
    return within(index, def->tensor_count) ? &def->tensors[index] : NULL;
}

const tk_attribute_info *tk_operator_attribute(const tk_operator *op, int32_t index)
{
    const operator_def *def = (const operator_def *)op;
    return within(index, def->attribute_count) ? &def->attributes[index] : NULL;
}

const tk_split_info *tk_operator_split(const tk_operator *op, int32_t index)
{
    const operator_def *def = (const operator_def *)op;
    return within(index, def->split_count) ? &def->splits[index].info : NULL;
}

const tk_key_field *tk_operator_key_field(const tk_operator *op, int32_t index)
{
    const operator_def *def = (const operator_def *)op;
    return within(index, def->key_field_count) ? &def->key_fields[index] : NULL;
}

tk_status tk_infer_outputs(const tk_operator *op, const void *args, tk_tensor *outputs,
                           uint32_t *required, tk_error *error)
{
    static const tk_dtype defaults[TK_MAX_TENSORS];
    return tk_infer_outputs_as(op, args, defaults, outputs, required, error);
}

tk_status tk_infer_outputs_as(const tk_operator *op, const void *args, const tk_dtype *dtypes,
                              tk_tensor *outputs, uint32_t *required, tk_error *error)
{
    if (!op || !dtypes || !outputs || !required)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "op, dtypes, outputs or required is NULL, but all are needed");
    const operator_def *def = (const operator_def *)op;
    arguments a;
    footprint touched;
    const tk_status status = tk_check_inputs(&a, &touched, def, args, dtypes, error);
    if (status != TK_OK) {
        tk_blame(error, op->name);
        return status;
    }
    *required = 0;
    for (int i = 0; i < def->tensor_count; i++) {
        if (def->tensors[i].role != TK_OUTPUT)
            continue;
        const demand *d = &a.outputs[i];
        outputs[i] = (tk_tensor){.dtype = TK_NO_DTYPE};
        if (d->presence == DEMAND_ABSENT)
            continue;
        outputs[i].dtype = dtypes[i] ? dtypes[i] : d->dtype;
        outputs[i].rank = (int16_t)d->rank;
        memcpy(outputs[i].shape, d->shape, (size_t)d->rank * sizeof *d->shape);
        *required |= (uint32_t)(d->presence == DEMAND_REQUIRED) << i;
    }
    return TK_OK;
}

/* Operators described as data, for commands, bindings and test harnesses that serve all of them.
 *
 * Every list is read through an accessor that returns NULL past its end. The structs belong to the
 * library, and may grow at their ends. */
#ifndef TILEKEY_DESCRIPTOR_H
#define TILEKEY_DESCRIPTOR_H

#include "plan.h"

#define TK_MAX_ARGS_BYTES 256 /* no operator's argument struct is larger */

typedef struct tk_operator {
    const char *name;
    const char *summary;
    size_t args_bytes; /* the size of its argument struct */
} tk_operator;

/* A named value. Lists of them end with a NULL name. */
typedef struct tk_choice {
    const char *name;
    int32_t value;
} tk_choice;

typedef enum tk_role { TK_INPUT = 0, TK_OUTPUT = 1, TK_UPDATED = 2 } tk_role;

typedef struct tk_tensor_info {
    const char *name;
    const char *summary;
    size_t offset;   /* of its `const tk_tensor *` in the argument struct */
    uint64_t dtypes; /* bit d is set if it takes dtype d */
    tk_role role;
    int32_t optional;
    const char *trimmed_by; /* NULL, or the output that says how much of this one was written */
} tk_tensor_info;

typedef enum tk_attribute_kind {
    TK_FLAG = 0,   /* an int32_t, false by default */
    TK_CHOICE = 1, /* an int32_t, one of `choices` */
    TK_NUMBER = 2, /* a tk_scalar */
} tk_attribute_kind;

typedef struct tk_attribute_info {
    const char *name;
    const char *summary;
    size_t offset; /* in the argument struct */
    tk_attribute_kind kind;
    const tk_choice *choices;
} tk_attribute_info;

typedef struct tk_split_info {
    const char *name;
    const char *summary;
} tk_split_info;

/* A field's value is (key >> shift) & ((1 << bits) - 1). */
typedef struct tk_key_field {
    const char *name;
    int32_t shift;
    int32_t bits;
    const tk_choice *values;
} tk_key_field;

/* Two fields are in every key, beside the operator's own. */
#define TK_KEY_SPLIT_SHIFT 16    /* 4 bits: the split's index */
#define TK_KEY_OPERATOR_SHIFT 56 /* 8 bits: a number for the operator */

TK_API const tk_operator *tk_operator_at(int32_t index);
TK_API const tk_operator *tk_operator_named(const char *name);

TK_API const tk_tensor_info *tk_operator_tensor(const tk_operator *op, int32_t index);
TK_API const tk_attribute_info *tk_operator_attribute(const tk_operator *op, int32_t index);
TK_API const tk_split_info *tk_operator_split(const tk_operator *op, int32_t index);
TK_API const tk_key_field *tk_operator_key_field(const tk_operator *op, int32_t index);

/* Works out from the inputs and attributes in `args` what the outputs must be. `outputs` has an
 * entry for each of the operator's tensors. That of a TK_OUTPUT gets its shape and its default
 * dtype, or TK_NO_DTYPE if the call has no such output; the others are left alone. Returns in
 * *required a bit for each output that may not be left out. */
TK_API tk_status tk_infer_outputs(const tk_operator *op, const void *args, tk_tensor *outputs,
                                  uint32_t *required, tk_error *error);

/* The same for outputs of these dtypes, which can decide whether there are others: q8_0 needs no
 * `scale`. `dtypes` has an entry for each tensor, and TK_NO_DTYPE takes the default. */
TK_API tk_status tk_infer_outputs_as(const tk_operator *op, const void *args,
                                     const tk_dtype *dtypes, tk_tensor *outputs, uint32_t *required,
                                     tk_error *error);

/* As tk_OPERATOR_plan and tk_OPERATOR, for any operator. */
TK_API tk_status tk_plan_operator(tk_plan *plan, const tk_operator *op, const void *args,
                                  const tk_options *options, tk_error *error);
TK_API tk_status tk_apply(const tk_operator *op, const void *args, const tk_options *options,
                          tk_error *error);

#endif

#include "tiling/ops/pack_weights.h"

#include "tiling/planner/arguments.h"

/* ---- The three forms of weights ---- */

static weight_form form_of(const view *weight, const tk_pack_weights_args *args)
{
    return FLOAT_DTYPES >> weight->dtype & 1 ? FROM_FLOATS : args->source ? FROM_GGML : FROM_CODES;
}

/* An argument that the form would ignore is an error. */
static tk_status check_form(const view *tensors, const tk_pack_weights_args *args, tk_error *error)
{
    static const char *const forms[] = {"holds floats", "holds ggml's bytes", "holds codes"};
    const weight_form form = form_of(&tensors[TK_PACK_WEIGHTS_WEIGHT], args);
    const char *unused = args->format && form != FROM_FLOATS              ? "format"
                         : args->source && form != FROM_GGML              ? "source"
                         : form == FROM_CODES                             ? NULL
                         : args->bits == 4                                ? "bits"
                         : present(&tensors[TK_PACK_WEIGHTS_SCALES])      ? "scales"
                         : present(&tensors[TK_PACK_WEIGHTS_ZERO_POINTS]) ? "zero_points"
                                                                          : NULL;
    if (unused)
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "%s is given, but weight is %s and so %s: format is for floats, source for "
                    "ggml's bytes, and bits, scales and zero_points for codes",
                    unused, dtype_name(tensors[TK_PACK_WEIGHTS_WEIGHT].dtype), forms[form]);
    return TK_OK;
}

/* Of floats, or of 4-bit groups with such scales. */
static tk_layout layout_with(format_family family, tk_dtype dtype, bool has_zero_points)
{
    tk_layout layout = TK_NO_LAYOUT + 1;
    while (formats[layout].family != family || formats[layout].dtype != dtype ||
           formats[layout].has_zero_points != has_zero_points)
        layout++;
    return layout;
}

static tk_status read_ggml(tk_packing *packing, const view *weight, tk_layout source,
                           tk_error *error)
{
    const tk_layout_info *info = &formats[source].about;
    if (weight->dtype != TK_UINT8)
        return FAIL(error, TK_ERROR_DTYPE, "weight is %s, but ggml's bytes must be uint8",
                    dtype_name(weight->dtype));
    if (last_length(weight) % info->ggml_bytes != 0)
        return FAIL(error, TK_ERROR_SHAPE,
                    "weight has shape %s, but a row of %s is a multiple of %d bytes",
                    SHAPE_OF(weight), info->name, info->ggml_bytes);
    packing->layout = source;
    packing->k = tk_integer(last_length(weight) / info->ggml_bytes * info->block_length);
    return TK_OK;
}

static tk_status read_int8(tk_packing *packing, const view *tensors, tk_error *error)
{
    const view *weight = &tensors[TK_PACK_WEIGHTS_WEIGHT],
               *scales = &tensors[TK_PACK_WEIGHTS_SCALES];
    if (weight->dtype != TK_INT8)
        return FAIL(error, TK_ERROR_DTYPE,
                    "weight is uint8, but 8-bit codes must be int8; for 4-bit codes set bits to 4");
    if (present(&tensors[TK_PACK_WEIGHTS_ZERO_POINTS]))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "zero_points is given, but only 4-bit codes take them");
    if (!has_shape(scales, weight->rank - 1, weight->shape))
        return FAIL(error, TK_ERROR_SHAPE,
                    "scales has shape %s, but int8 codes need one for each output, %s",
                    SHAPE_OF(scales), tk_shape_phrase(weight->rank - 1, weight->shape).text);
    packing->layout = TK_LAYOUT_INT8;
    return TK_OK;
}

static tk_status read_groups(tk_packing *packing, const view *tensors, tk_error *error)
{
    const view *weight = &tensors[TK_PACK_WEIGHTS_WEIGHT],
               *scales = &tensors[TK_PACK_WEIGHTS_SCALES],
               *zero_points = &tensors[TK_PACK_WEIGHTS_ZERO_POINTS];
    if (weight->dtype != TK_UINT8)
        return FAIL(error, TK_ERROR_DTYPE,
                    "weight is int8, but 4-bit codes must be uint8, from 0 to 15");
    const int64_t k = last_length(weight),
                  groups = scales->rank == weight->rank ? last_length(scales) : -1;
    bool fits = k == 0 ? groups == 0 : groups > 0 && k % groups == 0;
    for (int d = 0; fits && d < weight->rank - 1; d++)
        fits = scales->shape[d] == weight->shape[d];
    if (!fits)
        return FAIL(error, TK_ERROR_SHAPE,
                    "scales has shape %s, but for weight %s it must be the same with K / group "
                    "size in place of K",
                    SHAPE_OF(scales), SHAPE_OF(weight));
    if (present(zero_points) && !has_shape(zero_points, scales->rank, scales->shape))
        return FAIL(error, TK_ERROR_SHAPE,
                    "zero_points has shape %s, but it must have that of scales, %s",
                    SHAPE_OF(zero_points), SHAPE_OF(scales));
    packing->layout = layout_with(GROUPS_FAMILY, scales->dtype, present(zero_points));
    packing->group_size = tk_integer(k == 0 ? K_BLOCK : k / groups);
    return TK_OK;
}

static tk_status read_packing(tk_packing *packing, const view *tensors,
                              const tk_pack_weights_args *args, tk_error *error)
{
    const view *weight = &tensors[TK_PACK_WEIGHTS_WEIGHT];
    if (weight->rank != 2 && weight->rank != 3)
        return FAIL(error, TK_ERROR_SHAPE,
                    "weight has shape %s, but it must be [N, K], or [E, N, K] for experts",
                    SHAPE_OF(weight));
    TRY(check_form(tensors, args, error));
    *packing = (tk_packing){.n = tk_integer(weight->shape[weight->rank - 2]),
                            .k = tk_integer(last_length(weight))};
    const weight_form form = form_of(weight, args);
    if (form == FROM_FLOATS) {
        packing->layout =
            args->format ? args->format : (int32_t)layout_with(FLOATS_FAMILY, weight->dtype, false);
        return TK_OK;
    }
    if (form == FROM_GGML)
        return read_ggml(packing, weight, (tk_layout)args->source, error);
    if (!present(&tensors[TK_PACK_WEIGHTS_SCALES]))
        return FAIL(error, TK_ERROR_ARGUMENT,
                    "weight is %s, so it needs scales if it holds codes, or source if it holds "
                    "ggml's bytes",
                    dtype_name(weight->dtype));
    return args->bits == 4 ? read_groups(packing, tensors, error)
                           : read_int8(packing, tensors, error);
}

static tk_status read_shape(packed_shape *w, const view *tensors, const void *args, tk_error *error)
{
    tk_packing packing;
    TRY(read_packing(&packing, tensors, args, error));
    return tk_shape_of_packing(w, &packing, error);
}

static tk_status infer(const view *tensors, const void *args, demand *outputs, tk_error *error)
{
    const view *weight = &tensors[TK_PACK_WEIGHTS_WEIGHT];
    packed_shape w;
    TRY(read_shape(&w, tensors, args, error));
    require(&outputs[TK_PACK_WEIGHTS_PACKED], TK_UINT8, weight->rank - 1, weight->shape);
    outputs[TK_PACK_WEIGHTS_PACKED].shape[weight->rank - 2] = w.bytes;
    require(&outputs[TK_PACK_WEIGHTS_PACKING], TK_INT64, 1, (const int64_t[]){4});
    outputs[TK_PACK_WEIGHTS_PACKING].presence = DEMAND_OPTIONAL;
    return TK_OK;
}

static tk_status describe(plan *p, const view *tensors, const void *args, tk_error *error)
{
    const view *weight = &tensors[TK_PACK_WEIGHTS_WEIGHT],
               *packed = &tensors[TK_PACK_WEIGHTS_PACKED];
    pack_tiling *t = (pack_tiling *)p->tiling;
    TRY(read_shape(&t->w, tensors, args, error));
    if (last_stride(packed) != 1)
        return FAIL(error, TK_ERROR_SHAPE,
                    "packed has stride %" PRId64
                    " in its last dimension, but it must be contiguous",
                    last_stride(packed));
    const int rows = weight->rank - 2; /* the dimension of the outputs */
    if (rows > 0) {
        t->w.experts = weight->shape[0];
        t->w.expert_stride = packed->stride[0];
    }
    t->form = form_of(weight, args);
    for (int i = 0; i < COUNT_OF(t->inputs); i++) {
        const view *v = &tensors[i];
        t->inputs[i] = (operand){v->dtype,
                                 {[ALONG_EXPERTS] = rows > 0 ? v->stride[0] : 0,
                                  [ALONG_OUTPUTS] = v->stride[rows],
                                  [ALONG_COLUMNS] = v->rank == weight->rank ? last_stride(v) : 0}};
        p->footprint.extents[i].alignment = 1; /* a mapped file may have it anywhere */
    }
    t->packing_stride = tensors[TK_PACK_WEIGHTS_PACKING].stride[0];
    p->key = PACK_KEY(t->w.layout, t->form) | KEY_FIELD(PACK_DTYPE_SHIFT, weight->dtype);
    set_tuning_shape(p, weight->rank, weight->shape);
    return TK_OK;
}

/* ---- The split ---- */

static estimate estimate_panels(const plan *p)
{
    const pack_tiling *t = (const pack_tiling *)p->tiling;
    const costs *c = p->budget.costs;
    const bool quantises = p->footprint.bytes_read > 3 * p->footprint.bytes_written / 2;
    const double passes =
        t->form == FROM_FLOATS && formats[t->w.layout].searches ? SEARCH_CANDIDATES / 2.0 : 1;
    return (estimate){
        .reason = "each block reads and writes one stretch of memory",
        .phases = 1,
        .units = t->w.bytes > 0 ? t->w.experts * t->w.panels : 0,
        .nanoseconds = (double)t->w.experts * (double)t->w.n * (double)t->w.k * 4 /
                       p->budget.vector_bytes * passes *
                       (quantises ? c->packing.quantised_vector : c->packing.moved_vector),
    };
}

static const split splits[] = {{{"panels", "a block takes whole panels of 16 outputs"},
                                "panels",
                                estimate_panels,
                                .runs_in = PIECES}};

/* ---- The descriptor ---- */

#define ARG(member, summary) NAMED(tk_pack_weights_args, member, summary)

static const tk_tensor_info tensors[] = {
    {ARG(weight, "[N, K] or [E, N, K]: floats, ggml's bytes, or codes"),
     FLOAT_DTYPES | DTYPE(INT8) | DTYPE(UINT8), TK_INPUT},
    {ARG(scales, "of codes: [N], or [N, K / g] for 4 bits"), FLOAT_DTYPES, TK_INPUT,
     .optional = true},
    {ARG(zero_points, "of 4-bit codes: as scales"), DTYPE(UINT8), TK_INPUT, .optional = true},
    {ARG(packed, "[bytes] or [E, bytes]"), DTYPE(UINT8), TK_OUTPUT},
    {ARG(packing, "[4]: the layout, N, K and the group size"), DTYPE(INT64), TK_OUTPUT,
     .optional = true},
};

#define FLOATS_CHOICE(id, name, family, sources, ...) EACH_SOURCE(sources, IF_FLOATS, id, name)
#define GGML_CHOICE(id, name, family, sources, ...) EACH_SOURCE(sources, IF_GGML, id, name)
#define IF_FLOATS(form, id, name) form##_IF_FLOATS({name, TK_LAYOUT_##id}, )
#define IF_GGML(form, id, name) form##_IF_GGML({name, TK_LAYOUT_##id}, )
#define FLOATS_IF_FLOATS(...) __VA_ARGS__
#define GGML_IF_FLOATS(...)
#define CODES_IF_FLOATS(...)
#define FLOATS_IF_GGML(...)
#define GGML_IF_GGML(...) __VA_ARGS__
#define CODES_IF_GGML(...)

static const tk_choice from_floats[] = {{"none", TK_NO_LAYOUT}, EACH_FORMAT(FLOATS_CHOICE){0}};
static const tk_choice from_ggml[] = {{"none", TK_NO_LAYOUT}, EACH_FORMAT(GGML_CHOICE){0}};
static const tk_choice widths[] = {{"8", 8}, {"4", 4}, {0}};

static const tk_attribute_info attributes[] = {
    {ARG(format, "what floats become; by default they stay as they are"), TK_CHOICE, from_floats},
    {ARG(source, "the type of ggml's bytes"), TK_CHOICE, from_ggml},
    {ARG(bits, "of a code"), TK_CHOICE, widths},
};

static const tk_choice forms[] = {
    {"floats", FROM_FLOATS}, {"ggml", FROM_GGML}, {"codes", FROM_CODES}, {0}};
static const tk_choice dtypes[] = {{"f32", TK_F32},   {"f16", TK_F16},     {"bf16", TK_BF16},
                                   {"int8", TK_INT8}, {"uint8", TK_UINT8}, {0}};

static const tk_key_field key_fields[] = {
    {"layout", PACK_LAYOUT_SHIFT, 6, LAYOUT_VALUES},
    {"from", PACK_FORM_SHIFT, 2, forms},
    {"weight", PACK_DTYPE_SHIFT, 6, dtypes},
};

static const tiling_field tiling_fields[] = {
    {"experts", offsetof(pack_tiling, w.experts)},
    {"panels", offsetof(pack_tiling, w.panels)},
    {"panel_bytes", offsetof(pack_tiling, w.panel_bytes)},
};

ASSERT_TENSORS_FIT(tensors);

const operator_def tk_pack_weights_def = {
    .about = {"pack_weights", "put weights in the order that matmul reads",
              sizeof(tk_pack_weights_args)},
    .number = 8,
    OWN_PARTS,
};

tk_status tk_packing_of(const tk_pack_weights_args *args, tk_packing *packing, tk_error *error)
{
    if (!packing)
        return FAIL(error, TK_ERROR_ARGUMENT, "packing is NULL, but it is required");
    arguments a;
    footprint touched;
    const tk_status status = tk_check_inputs(&a, &touched, &tk_pack_weights_def, args, NULL, error);
    if (status != TK_OK) {
        tk_blame(error, tk_pack_weights_def.about.name);
        return status;
    }
    return read_packing(packing, a.tensors, (const tk_pack_weights_args *)a.args, error);
}

/* The plug-in's entry. It takes the place of ggml's CPU device, and wraps it. So llama.cpp needs no
 * option, and its threads, flash attention and adapters work as they did. */
#include <dlfcn.h>

#include "backend.h"
#include "rewrite.h"

static ggml_backend_dev_t cpu;
static struct ggml_backend_device device;
static struct ggml_backend_reg registry;

static void *cpu_function(const char *name)
{
    return ggml_backend_reg_get_proc_address(cpu->reg, name);
}

/* ---- The device ---- */

static ggml_backend_t init_backend(ggml_backend_dev_t self, const char *parameters)
{
    return wrap_backend(ggml_backend_dev_init(cpu, parameters), self);
}

/* The loader asks, of weights that have no memory yet, whether it may pack them. Once they are
 * packed every node is supported, if need be through a copy. Vectors are taken too, as they are,
 * since reading one from the mapped file would bring the matrices around it back into memory. */
static bool supports_op(ggml_backend_dev_t self, const node *n)
{
    (void)self;
    for (int i = 0; i < GGML_MAX_SRC; i++) {
        const node *w = n->src[i];
        if (w && w->buffer && w->buffer->buft == &packed_type && !w->data &&
            w->buffer->usage != GGML_BACKEND_BUFFER_USAGE_WEIGHTS && !is_vector(w))
            return i == 0 && suits_packed_weights(n);
    }
    return ggml_backend_dev_supports_op(cpu, n);
}

static bool supports_buft(ggml_backend_dev_t self, ggml_backend_buffer_type_t type)
{
    (void)self;
    return type == &packed_type || ggml_backend_dev_supports_buft(cpu, type);
}

/* The loader gives weights to the first type that takes them. Ours comes before ggml's repacking,
 * but after its AMX, which tilekey has no kernels for. */
static ggml_backend_buffer_type_t extra_types[16];

static void list_extra_types(void)
{
    const ggml_backend_dev_get_extra_bufts_t list =
        cpu_function("ggml_backend_dev_get_extra_bufts");
    ggml_backend_buffer_type_t *theirs = list ? list(cpu) : NULL, *next = extra_types,
                               *last = extra_types + sizeof extra_types / sizeof(void *) - 1;
    if (theirs && *theirs && strcmp(ggml_backend_buft_name(*theirs), "AMX") == 0 &&
        !is_set("TILEKEY_GGML_BEFORE_AMX"))
        *next++ = *theirs++;
    *next++ = &packed_type;
    while (theirs && *theirs && next < last)
        *next++ = *theirs++;
}

/* ---- The registry ---- */

static ggml_backend_buffer_type_t *get_extra_types(ggml_backend_dev_t self)
{
    (void)self;
    return extra_types;
}

static void set_threads(ggml_backend_t backend, int threads)
{
    note_threads(backend, threads);
    ((ggml_backend_set_n_threads_t)cpu_function("ggml_backend_set_n_threads"))(backend, threads);
}

static void set_reference(ggml_backend_t backend, bool reference)
{
    note_reference(backend, reference);
    ((void (*)(ggml_backend_t, bool))cpu_function("ggml_backend_cpu_set_use_ref"))(backend,
                                                                                   reference);
}

static void *get_proc_address(ggml_backend_reg_t self, const char *name)
{
    (void)self;
    void *theirs = cpu_function(name);
    if (strcmp(name, "ggml_backend_dev_get_extra_bufts") == 0)
        return get_extra_types;
    if (theirs && strcmp(name, "ggml_backend_set_n_threads") == 0)
        return set_threads;
    if (theirs && strcmp(name, "ggml_backend_cpu_set_use_ref") == 0)
        return set_reference;
    return theirs;
}

static ggml_backend_dev_t get_device(ggml_backend_reg_t self, size_t index)
{
    (void)self, (void)index;
    return &device;
}

/* The CPU's other methods serve as they are, given its context. */
static void wrap_cpu(void)
{
    registry = *cpu->reg;
    registry.iface.get_device = get_device;
    registry.iface.get_proc_address = get_proc_address;
    device = *cpu;
    device.reg = &registry;
    device.iface.init_backend = init_backend;
    device.iface.supports_op = supports_op;
    device.iface.supports_buft = supports_buft;
    packed_type.device = &device;
    list_extra_types();
}

/* ---- Loading ---- */

#define EXPORTED __attribute__((visibility("default")))
EXPORTED int ggml_backend_score(void);
EXPORTED ggml_backend_reg_t ggml_backend_init(void);

static bool has_our_numbers(void)
{
    enum { OBJECT_HEADER_BYTES = 32 };
#define OP(name)              \
    {                         \
        GGML_OP_##name, #name \
    }
    static const struct {
        enum ggml_op op;
        const char *name;
    } ops[] = {OP(ADD),      OP(MUL),
               OP(NORM),     OP(RMS_NORM),
               OP(MUL_MAT),  OP(MUL_MAT_ID),
               OP(GET_ROWS), OP(SET_ROWS),
               OP(ROPE),     OP(FLASH_ATTN_EXT),
               OP(UNARY),    OP(CUSTOM),
               OP(GLU),      OP(CPY),
               OP(CONCAT),   OP(SCALE),
               OP(SSM_CONV), OP(GATED_DELTA_NET)};
#undef OP
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
        if (strcmp(ggml_op_name(ops[i].op), ops[i].name) != 0)
            return false;
    return ggml_tensor_overhead() == OBJECT_HEADER_BYTES + sizeof(node);
}

/* ggml's structs change with no change of its API number, so this touches none of them. */
int ggml_backend_score(void)
{
    if (strcmp(ggml_version(), BUILT_FOR_GGML) == 0 && has_our_numbers())
        return 1;
    SAY("not active: this plug-in was built from the source of ggml %s, but the program has "
        "another (%s). Build it again from the program's own source\n",
        BUILT_FOR_GGML, ggml_version());
    return 0;
}

/* It plans a call, to learn the target, and of any setting in the environment that is wrong. */
static const char *find_target(tk_error *error)
{
    const tk_tensor x = tk_vector(NULL, TK_F32, 1), y = tk_matrix(NULL, TK_F32, 1, 1);
    const tk_matrix_diag_args args = {sizeof args, &x, &y};
    tk_plan plan;
    return tk_matrix_diag_plan(&plan, &args, NULL, error) == TK_OK ? tk_plan_isa(&plan) : NULL;
}

/* The CPU leaves the registry, but its library must stay mapped. A host that loads its backends
 * again brings the CPU back, and then calls us again. */
static void hide_cpu(void)
{
    Dl_info library;
    if (dladdr((void *)cpu->reg->iface.get_name, &library))
        dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);
    for (size_t i = ggml_backend_dev_count(); i-- > 0;) {
        ggml_backend_dev_t other = ggml_backend_dev_get(i);
        if (other->reg == cpu->reg)
            ggml_backend_unload(other->reg);
    }
}

/* Everything is checked first, since a host that refused us later would have no CPU at all. */
ggml_backend_reg_t ggml_backend_init(void)
{
    if (!cpu) {
        tk_error error = {.message = "the program has no CPU backend that fits"};
        ggml_backend_dev_t found = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
        const char *target = find_target(&error);
        if (!target || !found || found->reg->api_version != GGML_BACKEND_API_VERSION ||
            ggml_backend_reg_dev_count(found->reg) != 1) {
            SAY("not active: %s\n", error.message);
            return NULL;
        }
        cpu = found;
        wrap_cpu();
        SAY("%s is active, with %s kernels\n", tk_version(), target);
    }
    hide_cpu();
    return &registry;
}

#include "weights.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "restore.h"

enum { HUGE_PAGE = 2 << 20 };

typedef struct copy {
    struct copy *next;
    const void *of;
    _Alignas(16) char bytes[];
} copy;

typedef struct storage {
    void *memory;
    copy *copies;
    pthread_mutex_t lock; /* of the copies, since contexts on several threads share a model */
} storage;

static atomic_bool damaged;

bool weights_are_damaged(void)
{
    return damaged;
}

bool is_faster_in_ggml(enum ggml_type type)
{
#if defined(__x86_64__)
    return type == GGML_TYPE_BF16 && __builtin_cpu_supports("avx512bf16");
#else
    return type == GGML_TYPE_BF16;
#endif
}

const tk_layout_info *layout_for(const node *w)
{
    const bool is_plain = !w->view_src && w->op == GGML_OP_NONE && w->ne[3] == 1 &&
                          w->ne[0] <= TK_MAX_DEPTH && !ggml_is_empty(w) && !is_vector(w) &&
                          ggml_is_contiguous(w);
    return is_plain && !is_faster_in_ggml(w->type) ? tk_layout_of_ggml((int32_t)w->type) : NULL;
}

tk_tensor packed_view(const node *w, bool experts)
{
    const tk_packing packing = packing_of(w);
    int64_t bytes = 0;
    tk_packed_bytes(&packing, &bytes, NULL);
    return experts ? tk_matrix(w->data, TK_UINT8, w->ne[2], bytes)
                   : tk_vector(w->data, TK_UINT8, bytes);
}

static void note_damage(const node *w, const char *cause)
{
    SAY("could not store or read the weights %s: %s\n", w->name, cause);
    damaged = true;
}

/* llama.cpp maps the whole file and reads it in, so the weights would be resident twice. Dropping
 * the pages of a shared, read-only mapping loses nothing: they come back when they are touched. */
static void release_mapping_around(const void *data)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, *rest;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        const uintptr_t low = strtoull(line, &rest, 16), high = strtoull(rest + 1, &rest, 16);
        if ((uintptr_t)data >= low && (uintptr_t)data < high && strncmp(rest, " r--s", 5) == 0)
            madvise((char *)data - ((uintptr_t)data - low), high - low, MADV_DONTNEED);
    }
    free(line);
    if (maps)
        fclose(maps);
}

static void pack(const node *w, const void *bytes)
{
    tk_error error;
    if (pack_ggml(layout_for(w), bytes, w->ne, w->data, &error) != TK_OK)
        note_damage(w, error.message);
}

static void restore(const node *w, void *to, size_t offset, size_t size)
{
    if (!restore_ggml(layout_for(w), w->data, w->ne, to, offset, size))
        note_damage(w, "there is not enough memory");
}

static char *find_copy(const node *w, bool make)
{
    storage *s = w->buffer->context;
    pthread_mutex_lock(&s->lock);
    copy *c = s->copies;
    while (c && c->of != w->data)
        c = c->next;
    if (!c && make && (c = malloc(sizeof *c + ggml_nbytes(w)))) {
        *c = (copy){s->copies, w->data};
        restore(w, c->bytes, 0, ggml_nbytes(w));
        s->copies = c;
    }
    pthread_mutex_unlock(&s->lock);
    return c ? c->bytes : NULL;
}

void *unpacked_data(const node *t)
{
    char *bytes = find_copy(owner_of(t), true);
    return bytes ? bytes + t->view_offs : NULL;
}

/* A part is written through the copy. */
static void set_tensor(ggml_backend_buffer_t buffer, node *t, const void *data, size_t offset,
                       size_t size)
{
    (void)buffer;
    if (!lies_in_packed(t)) {
        memcpy((char *)t->data + offset, data, size);
        return;
    }
    const node *w = owner_of(t);
    char *bytes = find_copy(w, size < ggml_nbytes(w));
    if (bytes) {
        memcpy(bytes + t->view_offs + offset, data, size);
        pack(w, bytes);
    } else if (size == ggml_nbytes(w)) {
        release_mapping_around(data);
        pack(w, data);
        release_mapping_around(data);
    } else {
        note_damage(w, "there is not enough memory");
    }
}

static void get_tensor(ggml_backend_buffer_t buffer, const node *t, void *data, size_t offset,
                       size_t size)
{
    (void)buffer;
    if (lies_in_packed(t))
        restore(owner_of(t), data, t->view_offs + offset, size);
    else
        memcpy(data, (const char *)t->data + offset, size);
}

static void free_buffer(ggml_backend_buffer_t buffer)
{
    storage *s = buffer->context;
    for (copy *next; s->copies; s->copies = next) {
        next = s->copies->next;
        free(s->copies);
    }
    free(s->memory);
    free(s);
}

static void *get_base(ggml_backend_buffer_t buffer)
{
    return ((storage *)buffer->context)->memory;
}

/* Cleared weights have no meaning until they are set. */
static void clear(ggml_backend_buffer_t buffer, uint8_t value)
{
    memset(get_base(buffer), value, buffer->size);
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size)
{
    static const struct ggml_backend_buffer_i methods = {
        .free_buffer = free_buffer,
        .get_base = get_base,
        .set_tensor = set_tensor,
        .get_tensor = get_tensor,
        .clear = clear,
    };
    storage *s = malloc(sizeof *s);
    void *memory;
    if (!s || posix_memalign(&memory, HUGE_PAGE, size) != 0) {
        SAY("could not allocate %zu bytes for weights\n", size);
        free(s);
        return NULL;
    }
    madvise(memory, size / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    *s = (storage){memory, NULL, PTHREAD_MUTEX_INITIALIZER};
    return ggml_backend_buffer_init(type, methods, s, size);
}

/* ggml insists on its own size at the least. */
static size_t get_alloc_size(ggml_backend_buffer_type_t type, const node *t)
{
    (void)type;
    const size_t packed = layout_for(t) ? (size_t)(t->ne[2] * packed_view(t, false).shape[0]) : 0;
    return MAX(packed, ggml_nbytes(t));
}

static const char *get_name(ggml_backend_buffer_type_t type)
{
    (void)type;
    return "CPU_TILEKEY";
}

static size_t get_alignment(ggml_backend_buffer_type_t type)
{
    (void)type;
    return 64;
}

struct ggml_backend_buffer_type packed_type = {{
    .get_name = get_name,
    .alloc_buffer = alloc_buffer,
    .get_alignment = get_alignment,
    .get_alloc_size = get_alloc_size,
}};

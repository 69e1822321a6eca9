#include "dispatch/machine/machine.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/machine/cpu.h"
#include "dispatch/machine/system.h"
#include "kernels/hwy/sort.h"
#include "tilekey/machine.h"
#include "tilekey/unique.h"

static const target *runnable_target(unsigned features, int index)
{
    for (const target *const *t = tk_targets; *t && index >= 0; t++)
        if (((*t)->features & ~features) == 0 && index-- == 0)
            return *t;
    return NULL;
}

tk_status tk_find_target(const target **found, unsigned features, const char *name,
                         const char *source, tk_error *error)
{
    for (int i = 0; (*found = runnable_target(features, i)); i++)
        if (!name || strcmp(name, (*found)->name) == 0)
            return TK_OK;
    phrase names = {""};
    for (int i = 0; runnable_target(features, i); i++)
        tk_phrase_add(&names, runnable_target(features, i)->name);
    return FAIL(error, TK_ERROR_UNSUPPORTED, "%s is \"%.40s\", but this CPU runs only: %s", source,
                name, names.text);
}

/* A hypervisor may report anything. */
static bool could_be_a_cache(int64_t bytes)
{
    return bytes >= 1024 && bytes <= MAX_CACHE_BYTES;
}

void tk_find_caches(int64_t bytes[3], const char *root, int64_t (*from_cpu)(int level))
{
    static const int64_t typical[3] = {32 << 10, 512 << 10, 16 << 20};
    const system_cache l1 = tk_system_cache(root, 1), l2 = tk_system_cache(root, 2),
                       l3 = tk_system_cache(root, 3);
    /* The CPUs that share L1 are one core, which counts on its share of L2. That may be the last
     * level. */
    const int64_t cores = l1.cpus ? max64(1, l2.cpus / l1.cpus) : 1;
    const int64_t listed[3] = {l1.bytes, l2.bytes / cores, l3.cpus ? l3.bytes : l2.bytes};
    for (int i = 0; i < 3; i++) {
        const int64_t size = could_be_a_cache(listed[i]) ? listed[i] : from_cpu(i + 1);
        bytes[i] = could_be_a_cache(size) ? size : typical[i];
    }
}

const char *tk_environment(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void read_threads_setting(machine *m)
{
    const char *text = tk_environment("TILEKEY_THREADS");
    if (!text)
        return;
    char *end;
    const long threads = strtol(text, &end, 10);
    if (*end == '\0' && threads >= 1 && threads <= TK_MAX_THREADS)
        m->threads = (int)threads;
    else
        tk_report(&m->threads_error, TK_ERROR_ARGUMENT,
                  "TILEKEY_THREADS is \"%.40s\", but it must be a number from 1 to %d", text,
                  TK_MAX_THREADS);
}

static machine this_machine;

static void read_machine(void)
{
    machine *m = &this_machine;
    tk_read_cpu_name(m->cpu_name, sizeof m->cpu_name);
    m->costs = tk_default_costs;
    if (tk_cpu_streams_slowly())
        m->costs.stores.streaming_threads = 5;
    if (tk_cpu_clears_fast())
        m->costs.stores.memset_speed = 2; /* an estimate */
    if (tk_cpu_is_zen_3_or_later()) {     /* as measured on Zen 4 */
        m->costs.core.stream_speed = 1.25;
        m->costs.core.vector_units = 2;
    }
    m->features = tk_cpu_features();
    if (m->features & FEATURE_AVX512F && tk_cpu_compresses_slowly())
        tk_sort_without_compressing_stores();
    tk_find_caches(m->cache_bytes, "", tk_cpu_cache_bytes);
    m->cpu_quota = tk_system_cpu_quota("");
    tk_find_target(&m->target, m->features, tk_environment("TILEKEY_ISA"), "TILEKEY_ISA",
                   &m->isa_error);
    read_threads_setting(m);
}

const machine *tk_machine(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_machine);
    return &this_machine;
}

const char *tk_version(void)
{
    return TK_VERSION;
}

const char *tk_cpu_name(void)
{
    return tk_machine()->cpu_name;
}

int64_t tk_cache_bytes(int32_t level)
{
    return level >= 1 && level <= 3 ? tk_machine()->cache_bytes[level - 1] : 0;
}

const char *tk_isa_at(int32_t index)
{
    const target *t = runnable_target(tk_machine()->features, index);
    return t ? t->name : NULL;
}

const char *tk_sort_isa(void)
{
    tk_machine(); /* which may rule one out */
    return tk_sort_target();
}

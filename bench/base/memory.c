#include "bench/base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bench/base/errors.h"
#include "bench/base/text.h"
#include "dispatch/machine/system.h"

/* The number after `label` at the start of a line; -1 if there is none, or no such file. */
static int64_t number_in(const char *root, const char *path, const char *label)
{
    FILE *file = fopen(text_of("%s%s", root, path).chars, "r");
    int64_t number = -1;
    for (text line; file && number < 0 && fgets(line.chars, sizeof line.chars, file);) {
        char *start = line.chars + strlen(label), *end;
        if (strncmp(line.chars, label, strlen(label)) == 0) {
            const int64_t found = strtoll(start, &end, 10);
            number = end == start ? -1 : found;
        }
    }
    if (file)
        fclose(file);
    return number;
}

int64_t memory_to_spare(const char *root)
{
    const int64_t available = number_in(root, "/proc/meminfo", "MemAvailable:");
    const int64_t held = number_in(root, "/proc/self/status", "RssAnon:");
    const int64_t spare = available >= 0 ? available * 1024
                                         : (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    const int64_t limit = tk_system_memory_limit(root);
    return limit ? max64(0, min64(spare, limit - max64(0, held) * 1024)) : spare;
}

void *allocate_untouched(int64_t bytes)
{
    enum { LINE = 64, HUGE_PAGE = 2 << 20, WORTH_ASKING = 16 << 20 };
    /* The system would promise more than it has, and then kill us, or someone else, for using it.
     */
    if (bytes < 0 || (bytes >= WORTH_ASKING && bytes > memory_to_spare("")))
        die("this needs %s of memory, but the machine has %s to spare",
            bytes < 0 ? "more than 2^63 bytes" : size_text(bytes).chars,
            size_text(memory_to_spare("")).chars);
    void *memory;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : LINE, bytes ? (size_t)bytes : 1))
        die("could not allocate %s", size_text(bytes).chars);
#ifdef MADV_HUGEPAGE
    if (bytes >= HUGE_PAGE)
        madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void *allocate(int64_t bytes)
{
    return memset(allocate_untouched(bytes), 0, (size_t)bytes);
}

int64_t tensor_bytes(const tk_tensor *tensor)
{
    const tk_dtype_info *type = tk_dtype_about(tensor->dtype);
    int64_t bytes = type->bytes;
    for (int d = 0; d < tensor->rank; d++)
        if (__builtin_mul_overflow(bytes, tensor->shape[d], &bytes))
            return -1;
    return bytes / type->elements;
}

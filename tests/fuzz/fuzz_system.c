/* What Linux says of caches and containers. The input is the contents of every file. */
#include "dispatch/machine/machine.h"
#include "dispatch/machine/system.h"
#include "tests/fuzz/enclosure.h"

static int64_t knows_nothing(int level)
{
    (void)level;
    return 0;
}

static void read_files(void)
{
    int64_t bytes[3];
    tk_find_caches(bytes, "", knows_nothing);
    for (int i = 0; i < 3; i++)
        REQUIRE(bytes[i] >= 1024 && bytes[i] <= MAX_CACHE_BYTES);
    REQUIRE(tk_system_cpu_quota("") >= 0 && tk_system_memory_limit("") >= 0);
    tk_system_forked("");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_enclosed(read_files, data, size);
    return 0;
}

#include "tests/harness/targets.h"

#include <stdlib.h>
#include <string.h>

#include "dispatch/machine/machine.h"
#include "tests/harness/cmocka.h"
#include "tests/harness/probes.h"
#include "tests/test_config.h"

#define DECLARE(name) extern const target tk_target_##name;
TEST_TARGETS(DECLARE)

#define ADDRESS(name) &tk_target_##name,
static const target *const built[] = {TEST_TARGETS(ADDRESS)};
_Static_assert(COUNT_OF(built) <= MAX_TEST_TARGETS, "the harness must have room for every target");

static bool runs_here(const target *t)
{
    if (strstr(t->name, "_emulated"))
        return !getenv("TILEKEY_NATIVE_ONLY");
    return (t->features & ~tk_machine()->features) == 0;
}

const target *test_target(int index)
{
    for (int i = 0; i < COUNT_OF(built); i++)
        if (runs_here(built[i]) && index-- == 0)
            return built[i];
    return NULL;
}

bool has_own_kernels(const target *t, const tk_operator *op)
{
    const operator_def *def = (const operator_def *)op;
    return t->base == t || tk_kernel_table(t, def) != tk_kernel_table(t->base, def);
}

void print_test_targets(void)
{
    print_message("targets (native unless they say otherwise):");
    for (int i = 0; test_target(i); i++)
        print_message(" %s", test_target(i)->name);
    print_message("\n");
}

#define DECLARE_PROBES(name) extern const probes tk_probes_##name;
BASE_TARGETS(DECLARE_PROBES)

const probes *probes_at(int index)
{
#define PROBES_IF(name)                               \
    if (runs_here(&tk_target_##name) && index-- == 0) \
        return &tk_probes_##name;
    BASE_TARGETS(PROBES_IF)
    return NULL;
}

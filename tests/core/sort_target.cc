// Asking for the sort's target must not bring back one that was disabled.
#include <hwy/targets.h>

#include <cstdio>

#include "kernels/hwy/sort.h"

int main()
{
    const int64_t all = hwy::SupportedTargets() & HWY_TARGETS, best = all & -all;
    hwy::DisableTargets(best);
    hwy::ChosenTarget wanted;
    wanted.Update(hwy::SupportedTargets());

    const char *name = tk_sort_target();
    if (hwy::GetChosenTarget().GetIndex() == wanted.GetIndex())
        return 0;
    std::fprintf(stderr, "the sort says %s, but runs on another target\n", name);
    return 1;
}

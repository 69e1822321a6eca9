// Uses nothing of the C++ runtime, so that a C compiler can link the library.
#include "kernels/hwy/sort.h"

#include <hwy/contrib/sort/vqsort.h>
#include <hwy/targets.h>

namespace
{

// Highway 1.0.3 asks the system for a seed on every sort, and allocates on Arm. Up to this length,
// that takes longer than sorting by insertion.
constexpr int64_t short_run = 48;

template <typename Key> void insertion_sort(Key *keys, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        const Key key = keys[i];
        int64_t at = i;
        for (; at > 0 && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
}

template <typename Key> void sort(Key *keys, int64_t count)
{
    if (count <= short_run)
        return insertion_sort(keys, count);

#ifdef HIGHWAY_NEEDS_SORTER
    hwy::Sorter()(keys, static_cast<size_t>(count), hwy::SortAscending());
#else
    hwy::VQSort(keys, static_cast<size_t>(count), hwy::SortAscending());
#endif
}

} // namespace

void tk_sort_32(uint32_t *keys, int64_t count)
{
    sort(keys, count);
}

void tk_sort_64(uint64_t *keys, int64_t count)
{
    sort(keys, count);
}

// Later versions have a target for Zen 4 that compresses in registers.
void tk_sort_without_compressing_stores(void)
{
#ifndef HWY_AVX3_ZEN4
    hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);
#endif
}

// The better of two targets has the lower bit. In Highway 1.0.3, asking which are supported also
// makes it choose among them all, the disabled ones included, so the choice is made again.
const char *tk_sort_target(void)
{
    const int64_t supported = hwy::SupportedTargets(), targets = supported & HWY_TARGETS;
    hwy::GetChosenTarget().Update(supported);
    return hwy::TargetName(targets & -targets);
}

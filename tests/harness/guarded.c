#include "tests/harness/guarded.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tests/harness/cmocka.h"
#include "tests/harness/random.h"

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *sparse_make(int64_t bytes)
{
    void *memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(memory != MAP_FAILED);
    return memory;
}

void sparse_free(void *memory, int64_t bytes)
{
    assert_int_equal(munmap(memory, (size_t)bytes), 0);
}

guarded guarded_make(int64_t bytes, int64_t alignment)
{
    const size_t page = page_size();
    guarded g = {.page_bytes = ((size_t)bytes / page + 1) * page};
    char *all = sparse_make((int64_t)(g.page_bytes + 2 * page));
    g.pages = all + page;
    assert_int_equal(mprotect(all, page, PROT_NONE), 0);
    assert_int_equal(mprotect(g.pages + g.page_bytes, page, PROT_NONE), 0);

    uint64_t noise =
        random_bits() | 1; /* a stream of its own, so that the page size changes no data */
    for (size_t i = 0; i < g.page_bytes / 8; i++) {
        noise = noise * 6364136223846793005 + 1;
        ((uint64_t *)g.pages)[i] = noise ^ noise >> 29;
    }
    g.data = g.pages + (one_in(2) ? 0 : ((int64_t)g.page_bytes - bytes) / alignment * alignment);
    return g;
}

void guarded_protect(const guarded *g, int protection)
{
    assert_int_equal(mprotect(g->pages, g->page_bytes, protection), 0);
}

void guarded_free(guarded *g)
{
    if (g->pages)
        sparse_free(g->pages - page_size(), (int64_t)(g->page_bytes + 2 * page_size()));
    *g = (guarded){0};
}

guarded place_tensor(tk_tensor *t, layout how, bool may_repeat)
{
    const tk_dtype_info *type = tk_dtype_about(t->dtype);
    if (how == ANY_LAYOUT)
        how = (layout)random_between(CONTIGUOUS, ANY_STRIDES);
    /* The dimensions that may be disturbed, and the order of all in memory, outermost first. */
    const int loose = how == CONTIGUOUS ? 0 : t->rank - (how == ANY_ROWS || type->elements > 1);
    int order[TK_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (loose > 1 && one_in(2)) {
        const int a = (int)random_between(0, loose - 1), b = (int)random_between(0, loose - 1);
        order[a] = b;
        order[b] = a;
    }

    int64_t span = 1, before = 0; /* in packs */
    bool empty = false;
    for (int i = t->rank - 1; i >= 0; i--) {
        const int d = order[i];
        const int64_t packs = t->shape[d] / (d == t->rank - 1 ? type->elements : 1);
        int64_t stride = span + (d < loose && one_in(2) ? random_between(1, 3) : 0);
        if (d < loose && may_repeat && one_in(12))
            stride = 0;
        const int64_t reach = packs > 0 ? (packs - 1) * stride : 0;
        const bool reversed = d < loose && one_in(4);
        t->strides[d] = reversed ? -stride : stride;
        before += reversed ? reach : 0;
        span += reach;
        empty |= packs == 0;
    }
    t->strided = (int16_t)(how != CONTIGUOUS || one_in(2));
    const guarded g = guarded_make(empty ? 0 : span * type->bytes, type->alignment);
    t->data = g.data + (empty ? 0 : before * type->bytes);
    return g;
}

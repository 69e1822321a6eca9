/* Whether outputs with gaps meet, against a map of their bytes. */
#include "tiling/base/overlap.h"

#include <string.h>

#include "tests/harness/harness.h"

enum { MAP_BYTES = 1 << 14 };

/* `strides` may be another lattice's, so that the two often interleave. */
static lattice random_lattice(lattice_level levels[3], const lattice_level *strides, bool *map)
{
    lattice p = {random_between(0, 40), random_between(1, 4), levels, (int)random_between(0, 3)};
    const int64_t run = p.span;
    for (int d = 2; d >= 0; d--) {
        const bool used = d >= 3 - p.depth;
        levels[d] = (lattice_level){
            used ? random_between(2, d == 3 - p.depth ? 12 : 3) : 1,
            max64(p.span, strides ? strides[d].stride : p.span + random_between(0, 20))};
        p.span += (levels[d].count - 1) * levels[d].stride;
    }
    p.levels += 3 - p.depth;
    memset(map, 0, MAP_BYTES);
    for (int64_t i = 0; i < levels[0].count; i++)
        for (int64_t j = 0; j < levels[1].count; j++)
            for (int64_t k = 0; k < levels[2].count; k++)
                memset(map + p.start + i * levels[0].stride + j * levels[1].stride +
                           k * levels[2].stride,
                       1, (size_t)run);
    return p;
}

TEST(lattices_meet_just_where_they_share_a_byte)
{
    static bool maps[2][MAP_BYTES];
    int interleaved = 0;
    random_start(0);
    for (int round = 0; round < 20000; round++) {
        lattice_level levels[2][3];
        const lattice a = random_lattice(levels[0], NULL, maps[0]),
                      b = random_lattice(levels[1], one_in(2) ? levels[0] : NULL, maps[1]);
        bool shared = false;
        for (int64_t at = a.start; at < a.start + a.span; at++)
            shared |= maps[0][at] && maps[1][at];
        assert_int_equal(tk_lattices_meet(a, b), shared);
        interleaved += !shared && a.start < b.start + b.span && b.start < a.start + a.span;
    }
    assert_true(interleaved > 1000);
}

TEST(a_long_interleaving_is_not_walked)
{
    const lattice_level pages = {INT64_C(1) << 50, 8};
    const lattice keys = {0, (pages.count - 1) * 8 + 4, &pages, 1};
    assert_false(tk_lattices_meet(keys, (lattice){4, keys.span, &pages, 1}));
    assert_true(tk_lattices_meet(keys, (lattice){5, keys.span, &pages, 1}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lattices_meet_just_where_they_share_a_byte),
        cmocka_unit_test(a_long_interleaving_is_not_walked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

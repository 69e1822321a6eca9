/* Lists of shapes. Each shape that is accepted reads the same once it has been printed. */
#include <string.h>

#include "bench/base/parse.h"
#include "bench/io/shape_list.h"
#include "tests/fuzz/enclosure.h"

static tk_tensor shapes[4];
static int count;

static void read_list(void)
{
    count = read_shapes(shapes, (int[COUNT_OF(shapes)]){0}, COUNT_OF(shapes), "shapes.csv");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!run_enclosed(read_list, data, size))
        return 0;
    REQUIRE(count >= 1 && count <= COUNT_OF(shapes));
    for (int i = 0; i < count; i++) {
        tk_tensor again = {0};
        parse_shape(shape_text(&shapes[i]).chars, &again, "shape");
        REQUIRE(again.rank == shapes[i].rank &&
                memcmp(again.shape, shapes[i].shape, sizeof again.shape) == 0);
    }
    return 0;
}

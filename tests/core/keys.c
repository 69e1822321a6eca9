/* The base keys are Ascend's numbers, which callers may rely on. */
#include "tests/harness/harness.h"
#include "tests/harness/recipe.h"

static int base_key(const char *line)
{
    static example e;
    recipe r;
    parse_recipe(&r, line);
    assert_true(cook(&e, &r, CONTIGUOUS));
    const tk_plan planned = plan_example(&e, (tk_options){0});
    return (uint16_t)tk_plan_key(&planned);
}

TEST(swiglu_quant_has_104_to_306)
{
    static const char *const dtypes[] = {"f16", "bf16", "f32"};
    static const char *const modes[] = {"quant_mode=static smooth_scales=f32:1",
                                        "quant_mode=static smooth_scales=f32:1x4", "scale=f32:2"};
    static const int keys[3][3] = {{104, 105, 106}, {204, 205, 206}, {304, 305, 306}};
    for (int d = 0; d < COUNT_OF(dtypes); d++) {
        for (int m = 0; m < COUNT_OF(modes); m++) {
            for (int bits = 4; bits <= 8; bits += 4) {
                char line[128];
                snprintf(line, sizeof line, "swiglu_quant x=%s:2x8 y=int%d:2x4 %s", dtypes[d], bits,
                         modes[m]);
                assert_int_equal(base_key(line), keys[d][m]);
            }
        }
    }
}

TEST(unique_has_0_to_4)
{
    static const char *const dtypes[] = {"f32", "int32", "f16", "bf16", "int16"};
    for (int key = 0; key < COUNT_OF(dtypes); key++) {
        char line[128];
        snprintf(line, sizeof line, "unique input=%s:5 output=%s:5 count=int64 counts=int32:5",
                 dtypes[key], dtypes[key]);
        assert_int_equal(base_key(line), key);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(swiglu_quant_has_104_to_306),
        cmocka_unit_test(unique_has_0_to_4),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

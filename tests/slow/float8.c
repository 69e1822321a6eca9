/* The encoders on all 2^32 inputs, on the best target. */
#include "tests/harness/encoders.h"

TEST(every_f32)
{
    static float values[MAX_ENCODED];
    for (uint32_t high = 0; high < 1 << 16; high++) {
        for (uint32_t low = 0; low < 1 << 16; low++)
            values[low] = float_of_bits(high << 16 | low);
        /* The other targets get one stretch in 61, which still visits every exponent. */
        for (int i = 0; i < ENCODERS; i++)
            check_encoding(encoders[i], values, MAX_ENCODED, high % 61 ? 1 : INT32_MAX);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_f32),
    };
    print_test_targets();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

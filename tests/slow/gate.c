/* The gate on all 2^32 inputs, on the best target. */
#include "tests/harness/harness.h"
#include "tests/harness/probes.h"

TEST(the_gate_is_within_its_bound_on_every_f32)
{
    enum { COUNT = 1 << 16 };
    static float in[COUNT], out[COUNT];
    double worst = 0;
    for (uint32_t high = 0; high < COUNT; high++) {
        for (uint32_t low = 0; low < COUNT; low++)
            in[low] = float_of_bits(high << 16 | low);
        probes_at(0)->gate(out, in, COUNT);
        for (int i = 0; i < COUNT; i++) {
            if (!gate_is_close(in[i], out[i]))
                FAIL_TEST("the gate of %a is %a", in[i], out[i]);
            if (fabsf(out[i]) >= 1e-30f && fabsf(in[i]) > 1e-3f && fabsf(in[i]) < 100)
                worst = fmax(worst, fabs(out[i] * (1 + exp(-(double)in[i])) / in[i] - 1));
        }
    }
    print_message("the largest relative error on %s is %.2e\n", probes_at(0)->target, worst);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gate_is_within_its_bound_on_every_f32),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

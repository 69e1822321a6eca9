/* The gates on all 2^32 inputs, on the best target. */
#include "tests/harness/harness.h"
#include "tests/harness/probes.h"

static void check_gate(tk_gate gate, const char *name)
{
    enum { COUNT = 1 << 16 };
    static float in[COUNT], out[COUNT];
    double worst[2] = {0}; /* for results from 1e-6 up, and for the far tail */
    for (uint32_t high = 0; high < COUNT; high++) {
        for (uint32_t low = 0; low < COUNT; low++)
            in[low] = float_of_bits(high << 16 | low);
        probes_at(0)->gate(out, in, gate, COUNT);
        for (int i = 0; i < COUNT; i++) {
            if (!gate_is_close(gate, in[i], out[i]))
                FAIL_TEST("%s of %a is %a", name, in[i], out[i]);
            if (fabsf(out[i]) < 1e-30f || !(fabsf(in[i]) > 1e-3f && fabsf(in[i]) < 100))
                continue;
            double *record = &worst[fabsf(out[i]) < 1e-6f];
            *record = fmax(*record, fabs(out[i] / exact_gate(gate, in[i]) - 1));
        }
    }
    print_message("%s on %s: the largest relative error is %.2e, and %.2e below 1e-6\n", name,
                  probes_at(0)->target, worst[0], worst[1]);
}

TEST(each_gate_is_within_its_bound_on_every_f32)
{
    check_gate(TK_SILU, "silu");
    check_gate(TK_GELU_TANH, "gelu_tanh");
    check_gate(TK_CLAMPED, "clamped");
    check_gate(TK_GELU, "gelu");
    check_gate(TK_TANH, "tanh");
    check_gate(TK_SIGMOID, "sigmoid");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_gate_is_within_its_bound_on_every_f32),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The operations that the vector layer owns, and the gate, on every target. */
#include <string.h>

#include "kernels/simd/fence.h"
#include "tests/harness/harness.h"
#include "tests/harness/probes.h"

enum { COUNT = 1 << 16 };
static float a[COUNT], b[COUNT], c[COUNT], out[COUNT];
static uint16_t halves[COUNT];

static void assert_same(const probes *p, float input, float got, float wanted)
{
    if (bits_of_float(got) != bits_of_float(wanted) && !(isnan(got) && isnan(wanted)))
        FAIL_TEST("%s: %a gives %a, not %a", p->target, input, got, wanted);
}

TEST(fma_rounds_once)
{
    random_start(0);
    for (int i = 0; i < COUNT; i++) {
        a[i] = float_of_bits((uint32_t)random_bits());
        b[i] = i % 2 ? float_of_bits((uint32_t)random_bits()) : (float)random_normal();
        c[i] = i % 2 ? float_of_bits((uint32_t)random_bits()) : -a[i] * b[i];
        if (i % 4 == 0) { /* a product just short of half a unit, which f64 would round to a tie */
            a[i] = (1 + 0x1p-23f) * (one_in(2) ? 1.0f : -1.0f);
            b[i] = (1 - 0x1p-23f) * 0x1p-24f;
            c[i] = 1 + (float)random_between(1, 1000) * 0x1p-23f;
        }
    }
    const probes *p;
    for (int t = 0; (p = probes_at(t)); t++) {
        p->fma(out, a, b, c, COUNT);
        for (int i = 0; i < COUNT; i++)
            assert_same(p, a[i], out[i], fmaf(a[i], b[i], c[i]));
    }
}

static void decode_all(tk_dtype dtype)
{
    for (int i = 0; i < COUNT; i++) {
        halves[i] = (uint16_t)i;
        a[i] = (float)decode(dtype, (uint64_t)i);
    }
}

TEST(widening_is_exact)
{
    const probes *p;
    for (tk_dtype dtype = TK_F16; dtype <= TK_BF16; dtype++) {
        decode_all(dtype);
        for (int t = 0; (p = probes_at(t)); t++) {
            p->widen(out, halves, dtype, COUNT);
            for (int i = 0; i < COUNT; i++)
                assert_same(p, a[i], out[i], a[i]);
        }
    }
}

/* Every f16, the tie above it and that tie's neighbours; then every bf16, for the wider range. */
TEST(narrowing_to_f16_rounds_to_even)
{
    const probes *p;
    for (int round = 0; round < 5; round++) {
        decode_all(round < 4 ? TK_F16 : TK_BF16);
        for (int i = 0; round < 3 && i < COUNT - 1; i++) {
            const float above = isinf(a[i + 1]) ? copysignf(65536, a[i]) : a[i + 1];
            a[i] = float_of_bits(bits_of_float((a[i] + above) / 2) + (uint32_t)round - 1);
        }
        for (int t = 0; (p = probes_at(t)); t++) {
            p->to_f16(halves, a, COUNT);
            for (int i = 0; i < COUNT; i++)
                assert_same(p, a[i], (float)decode(TK_F16, halves[i]),
                            (float)decode(TK_F16, encode(TK_F16, a[i])));
        }
    }
}

TEST(rounding_is_to_even_and_int8_saturates)
{
    static int32_t integers[COUNT];
    static int8_t bytes[COUNT];
    decode_all(TK_BF16);
    for (int i = 0; i < COUNT; i++)
        b[i] = (float)(2 * i - COUNT) / 8;
    const probes *p;
    for (int t = 0; (p = probes_at(t)); t++) {
        p->round(integers, b, COUNT);
        p->to_int8(bytes, a, COUNT);
        for (int i = 0; i < COUNT; i++) {
            assert_int_equal(integers[i], lrintf(b[i]));
            assert_int_equal((uint8_t)bytes[i], encode(TK_INT8, a[i]));
        }
    }
}

TEST(tails_touch_only_their_own_bytes)
{
    const probes *p;
    for (int t = 0; (p = probes_at(t)); t++) {
        for (int bytes = 1; bytes < 4 * p->vector_bytes; bytes++) {
            guarded from = guarded_make(bytes, 1), to = guarded_make(bytes, 1);
            char *wanted = memcpy(out, to.pages, to.page_bytes);
            memcpy(wanted + (to.data - to.pages), from.data, (size_t)bytes);
            assert_true(p->tail(to.data, from.data, bytes));
            assert_memory_equal(to.pages, wanted, to.page_bytes);
            guarded_free(&from);
            guarded_free(&to);
        }
    }
}

TEST(streaming_stores_arrive)
{
    const probes *p;
    for (int t = 0; (p = probes_at(t)); t++) {
        guarded from = guarded_make(1024, 64), to = guarded_make(1024, 64);
        p->stream(to.data, from.data, 1024);
        stream_fence();
        assert_memory_equal(to.data, from.data, 1024);
        guarded_free(&from);
        guarded_free(&to);
    }
}

/* In two layers: the written sequence against float64, and each target against the sequence. */
static void check_gate(tk_gate gate)
{
    const probes *p;
    for (int i = 0; i < COUNT; i++) {
        b[i] = reference_gate_of(gate, a[i], 1.702f, 7);
        if (!gate_is_close(gate, a[i], b[i]))
            FAIL_TEST("gate %d of %a is %a", gate, a[i], b[i]);
    }
    for (int t = 0; (p = probes_at(t)); t++) {
        p->gate(out, a, gate, COUNT);
        for (int i = 0; i < COUNT; i++)
            assert_same(p, a[i], out[i], b[i]);
    }
}

TEST(the_gates_are_within_their_bounds_on_every_f16_and_bf16)
{
    for (int round = 0; round < 3; round++) {
        decode_all(round ? TK_F16 : TK_BF16);
        for (int i = 0; round == 2 && i < COUNT; i++)
            a[i] = (float)(random_normal() * 35);
        for (int gate = TK_SILU; gate <= TK_SIGMOID; gate++)
            check_gate((tk_gate)gate);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fma_rounds_once),
        cmocka_unit_test(widening_is_exact),
        cmocka_unit_test(narrowing_to_f16_rounds_to_even),
        cmocka_unit_test(rounding_is_to_even_and_int8_saturates),
        cmocka_unit_test(tails_touch_only_their_own_bytes),
        cmocka_unit_test(streaming_stores_arrive),
        cmocka_unit_test(the_gates_are_within_their_bounds_on_every_f16_and_bf16),
    };
    print_test_targets();
    return cmocka_run_group_tests(tests, NULL, NULL);
}

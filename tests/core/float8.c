/* The encoders, on every target, at the values where they could go wrong. */
#include <stdio.h>
#include <string.h>

#include "tests/harness/encoders.h"

static float values[MAX_ENCODED];

TEST(every_bf16_and_f16_value)
{
    for (tk_dtype dtype = TK_F16; dtype <= TK_BF16; dtype++) {
        for (int i = 0; i < MAX_ENCODED; i++)
            values[i] = dtype == TK_BF16 ? float_of_bits((uint32_t)i << 16)
                                         : (float)decode(dtype, (uint64_t)i);
        for (int i = 0; i < ENCODERS; i++)
            check_encoding(encoders[i], values, MAX_ENCODED, INT32_MAX);
    }
}

/* The midpoints of all pairs of codes include every tie, and every code. */
TEST(every_tie_and_both_its_neighbours)
{
    for (int i = 0; i < ENCODERS; i++) {
        for (uint32_t nudge = -1U; nudge != 2; nudge++) {
            for (uint64_t pair = 0; pair < MAX_ENCODED; pair++) {
                const double middle =
                    (decode(encoders[i].dtype, pair >> 8) + decode(encoders[i].dtype, pair & 255)) /
                    2;
                values[pair] = float_of_bits(bits_of_float((float)middle) + nudge);
            }
            check_encoding(encoders[i], values, MAX_ENCODED, INT32_MAX);
        }
    }
}

/* The hybrid rule looks at every bit, and turns where two fields of them are equal. */
TEST(hybrid_rounding_where_its_fields_meet)
{
    random_start(0);
    for (int round = 0; round < 8; round++) {
        for (int i = 0; i < MAX_ENCODED; i++) {
            uint32_t bits =
                ((uint32_t)random_bits() & 0x807FFFFF) | (uint32_t)random_between(100, 146) << 23;
            const int shift = (int)random_between(7, 10);
            for (int settle = 0; settle < 4; settle++)
                bits = (bits & ~0x3FFFU) | (((bits & 0x7FFFFF) | 0x800000) >> shift & 0x3FFF);
            values[i] = float_of_bits(bits + (uint32_t)random_between(-1, 1));
        }
        check_encoding(encoders[ENCODERS - 1], values, MAX_ENCODED, INT32_MAX);
    }
}

TEST(the_reference_has_hifloat8_s_landmarks)
{
    assert_int_equal(encode_hifloat8(1, false), 0x08);
    assert_int_equal(encode_hifloat8(0x1p-23f, false), 0x01);
    assert_int_equal(encode_hifloat8(-0x1.fffffep-24f, false), 0x00);
    assert_int_equal(encode_hifloat8(-INFINITY, false), 0xEE);
    assert_int_equal(encode_hifloat8(NAN, true), 0x80);
    assert_true(decode(TK_HIFLOAT8, encode_hifloat8(16, true)) == 20);
    assert_true(decode(TK_HIFLOAT8, encode_hifloat8(1.0625f, false)) == 1.125);
    assert_true(decode(TK_HIFLOAT8, 0xEF) == -INFINITY);
}

/* For the comparison with outside libraries: f32 in, and the reference's code and its value out. */
static int act_as_filter(tk_dtype dtype)
{
    for (float value; fread(&value, sizeof value, 1, stdin) == 1;) {
        const uint64_t code = encode(dtype, value);
        const float result[2] = {(float)code, (float)decode(dtype, code)};
        fwrite(result, sizeof result, 1, stdout);
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--reference") == 0)
        return act_as_filter(tk_dtype_named(argv[2]));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bf16_and_f16_value),
        cmocka_unit_test(every_tie_and_both_its_neighbours),
        cmocka_unit_test(hybrid_rounding_where_its_fields_meet),
        cmocka_unit_test(the_reference_has_hifloat8_s_landmarks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

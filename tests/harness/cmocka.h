/* cmocka, with the headers that it needs before it. */
#ifndef TESTS_HARNESS_CMOCKA_H
#define TESTS_HARNESS_CMOCKA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* cmocka's failures do not return, but its header does not say so. */
#define FAIL_TEST(...)         \
    do {                       \
        fail_msg(__VA_ARGS__); \
        __builtin_trap();      \
    } while (0)

#endif

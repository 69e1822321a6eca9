/* Elements and number formats, the slow and obvious way. Nothing here comes from the library. */
#ifndef TESTS_REFERENCE_NUMBERS_H
#define TESTS_REFERENCE_NUMBERS_H

#include <stdbool.h>

#include "tilekey/tilekey.h"

int64_t element_count(const tk_tensor *t);

/* The address of an element, by its row-major number. For int4, of the byte that holds it. */
void *element_at(const tk_tensor *t, int64_t number);

uint64_t get_bits(const tk_tensor *t, int64_t number);
void set_bits(const tk_tensor *t, int64_t number, uint64_t bits);

/* Exact, for every integer dtype and bool. */
int64_t get_integer(const tk_tensor *t, int64_t number);

/* Exact, for every float dtype and the integers up to 32 bits. */
double get_number(const tk_tensor *t, int64_t number);
double decode(tk_dtype dtype, uint64_t bits);

/* Rounds as the library promises for the dtype: see docs/numbers.md. */
void set_number(const tk_tensor *t, int64_t number, double value);
uint64_t encode(tk_dtype dtype, double value);
uint8_t encode_hifloat8(float value, bool hybrid);

/* The value at these indices of a shape that the tensor broadcasts to. */
float get_broadcast(const tk_tensor *t, int rank, const int64_t *index);

/* The indices of an element, by its row-major number. */
void index_of_element(int64_t *index, const tk_tensor *t, int64_t number);

float scalar_or(tk_scalar number, float unset);

uint32_t bits_of_float(float value);
float float_of_bits(uint32_t bits);

#endif

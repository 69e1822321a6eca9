/* The parts of DLPack's ABI, major version 1, that the binding reads. Distributions' headers are
 * too old to have the versioned tensor or the exchange table. */
#ifndef PYTHON_BINDING_DLPACK_H
#define PYTHON_BINDING_DLPACK_H

#include <stdint.h>

enum { DL_CPU = 1, DL_READ_ONLY = 1 };
enum {
    DL_INT = 0,
    DL_UINT = 1,
    DL_FLOAT = 2,
    DL_BFLOAT = 4,
    DL_COMPLEX = 5,
    DL_BOOL = 6,
    DL_E4M3FN = 10,
    DL_E5M2 = 12
};

typedef struct dl_tensor {
    char *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements; NULL if contiguous */
    uint64_t byte_offset;
} dl_tensor;

/* In a capsule named "dltensor_versioned". One named "dltensor" starts with a dl_tensor. */
typedef struct dl_versioned {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

/* In a capsule named "dlpack_exchange_api", on an array's type. */
typedef struct dl_exchange {
    uint32_t major, minor;
    void *previous, *allocate, *export_managed, *import_managed;
    int (*view)(void *object, dl_tensor *out); /* may be NULL */
} dl_exchange;

#endif

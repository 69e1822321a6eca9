/* .npy files. One that is accepted has all its data, and its header can be written and read back.
 */
#include <stdio.h>
#include <string.h>

#include "bench/base/memory.h"
#include "bench/io/npy.h"
#include "tests/fuzz/enclosure.h"

static unsigned char file[4096];

static void read_file(void)
{
    npy_header header, again;
    npy_read(&header, "x.npy", true);
    const tk_tensor *t = &header.layout;
    if (t->dtype == TK_NO_DTYPE)
        return;
    REQUIRE(tensor_bytes(t) >= 0 && tensor_bytes(t) < (int64_t)sizeof file);
    char dictionary[512];
    npy_format_header(dictionary, sizeof dictionary, t);
    REQUIRE(npy_parse_header(&again, dictionary) == NULL);
    REQUIRE(again.layout.dtype == t->dtype && again.layout.rank == t->rank &&
            again.fortran == header.fortran);
    REQUIRE(memcmp(again.layout.shape, t->shape, sizeof t->shape) == 0);
}

/* An input that starts as a dictionary does gets the bytes that come before one, and some data. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0 && size < sizeof file / 2 && data[0] == '{') {
        const unsigned char start[] = {0x93, 'N', 'U', 'M',        'P',
                                       'Y',  1,   0,   size & 255, size >> 8 & 255};
        memcpy(file, start, sizeof start);
        memcpy(file + sizeof start, data, size);
        run_enclosed(read_file, file, sizeof file);
    } else if (size < sizeof file) {
        run_enclosed(read_file, data, size);
    }
    return 0;
}

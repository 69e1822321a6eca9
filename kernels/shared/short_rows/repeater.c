#include "kernels/shared/short_rows/repeater.h"

#include <string.h>

/* Sixteen bytes of the result draw on a stretch of the source that four words cover. Those words
 * are brought into the group first, and its bytes are then picked from them. */
void tk_make_repeater(repeater *r, int64_t times, int64_t element_bytes, int64_t vector_bytes)
{
    r->times = times;
    int64_t element = 0, copy = 0,
            byte = 0; /* of the next byte of the result; element is in bytes */
    for (int64_t group = 0; group < times * vector_bytes; group += 16) {
        const int64_t first_word = min64(element / 4, vector_bytes / 4 - 4);
        for (int i = 0; i < 4; i++)
            r->words[group / 4 + i] = (uint32_t)(first_word + i);
        for (int i = 0; i < 16; i++) {
            r->bytes[group + i] = (uint8_t)(element + byte - 4 * first_word);
            byte = (byte + 1) & (element_bytes - 1);
            if (byte == 0 && ++copy == times) {
                copy = 0;
                element += element_bytes;
            }
        }
    }
}

void tk_repeat_bytes(void *buffer, int64_t length, int64_t total)
{
    for (; length < total; length *= 2)
        memcpy((char *)buffer + length, buffer, (size_t)min64(length, total - length));
}

#include "bench/cases/made_up_weights.h"

#include "bench/base/errors.h"

void make_up_weights(request *r, tk_packing *packing, int64_t n, int64_t k, int64_t experts)
{
    packing->layout = packing->layout ? packing->layout : TK_LAYOUT_Q4_0;
    packing->n = tk_integer(n);
    packing->k = tk_integer(k);
    if (tk_layout_about(packing->layout)->has_group_size && packing->group_size.kind == TK_UNSET)
        packing->group_size = tk_integer(k % 128 == 0 ? 128 : 32);
    int64_t bytes;
    tk_error error;
    must(tk_packed_bytes(packing, &bytes, &error), &error);
    request_default(r, "w", "uint8:%s%" PRId64 ":ordinary",
                    experts ? text_of("%" PRId64 "x", experts).chars : "", bytes);
}

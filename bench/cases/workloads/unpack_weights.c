#include "bench/cases/made_up_weights.h"
#include "bench/cases/workload.h"

static void expand(request *r, const char *dtype)
{
    const int64_t *shape = r->shape.shape;
    const int out = tensor_named(r->op, "out");
    r->dtypes[out] = r->dtypes[out] ? r->dtypes[out] : tk_dtype_named(dtype);
    make_up_weights(r, &((tk_unpack_weights_args *)r->args)->packing, shape[0], shape[1], 0);
    if (r->shape.rank == 3)
        request_default(r, "rows", "int64:%" PRId64 ":below=%" PRId64, shape[2],
                        max64(shape[0], 1));
}

const suite unpack_weights_suite = {
    .shape_help = "NxK, or NxKxT to look up T rows",
    .least_rank = 2,
    .most_rank = 3,
    .dtype = TK_F32,
    .expand = expand,
    .main_tensor = "out",
    .axes = {"rows", "inputs"},
    .any_rank = true,
    .workloads =
        (const workload[]){
            {"embedding", "shape=49152x768x512"},
            {"whole", "shape=4096x4096", .cold = true, .slow = true},
            {0},
        },
    .variants = (const char *const[]){LAYOUT_VARIANTS(K_QUANT_VARIANTS), NULL},
    .probes = (const char *const[]){"shape=256x512", "shape=512x1024 layout=q8_0", NULL},
};

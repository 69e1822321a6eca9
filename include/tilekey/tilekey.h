/* All of tilekey. The comments in these headers are the C reference; start with plan.h. */
#ifndef TILEKEY_TILEKEY_H
#define TILEKEY_TILEKEY_H

#include "core.h"
#include "descriptor.h"
#include "explain.h"
#include "machine.h"
#include "plan.h"
#include "profile.h"
#include "program.h"
#include "tuning.h"

#include "activate_quant.h"
#include "addr.h"
#include "attention.h"
#include "causal_conv.h"
#include "combine.h"
#include "dequantize.h"
#include "gated_delta.h"
#include "layer_norm_quant.h"
#include "matmul.h"
#include "matrix_diag.h"
#include "pack_weights.h"
#include "pool.h"
#include "quant_update_scatter.h"
#include "quantize.h"
#include "rms_norm_quant.h"
#include "rope.h"
#include "route.h"
#include "sample.h"
#include "swiglu_quant.h"
#include "unique.h"
#include "unpack_weights.h"

#endif

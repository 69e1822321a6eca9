tiling_sources = files(
  'base/dtype.c',
  'base/error.c',
  'base/overlap.c',
  'base/view.c',
  'ops/attention_arguments.c',
  'ops/matmul_arguments.c',
  'ops/scatter_arguments.c',
  'planner/arguments.c',
  'planner/costs.c',
  'planner/planner.c',
  'shared/norm.c',
  'shared/packed_weights.c',
  'shared/recurrence.c',
  'shared/row_quant.c',
  'shared/scale_rule.c',
  'shared/scaled_rows.c',
)
foreach op : operators
  tiling_sources += files('ops' / op + '.c')
endforeach

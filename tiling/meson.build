tiling_sources = files('affine.c', 'arguments.c', 'dtype.c', 'error.c', 'planner.c', 'quantiser.c', 'scale_rule.c', 'scatter_arguments.c', 'view.c')
foreach op : operators
  tiling_sources += files(op + '.c')
endforeach

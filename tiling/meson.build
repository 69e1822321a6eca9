tiling_sources = files('affine.c', 'arguments.c', 'dtype.c', 'error.c', 'planner.c', 'view.c')
foreach op : operators
  tiling_sources += files(op + '.c')
endforeach

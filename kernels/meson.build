driver_sources = files(
  'attention/cache.c',
  'attention/fold.c',
  'attention/rows.c',
  'attention/sequences.c',
  'attention/tile.c',
  'matmul/prepare.c',
  'matmul/tiles.c',
  'quant_update_scatter/indices.c',
  'shared/float_rows/float_rows.c',
  'shared/groups.c',
  'shared/index.c',
  'shared/recurrence.c',
  'shared/row_quant/driver.c',
  'shared/row_quant/joined_rows.c',
  'shared/scaled_rows/feeder.c',
  'shared/short_rows/repeater.c',
  'shared/strided_copy.c',
  'unique/distribute.c',
  'unique/first_seen.c',
  'unique/hash.c',
  'unique/job.c',
  'unique/merge.c',
  'unique/ordered.c',
  'unique/pages.c',
  'unique/radix.c',
  'unique/sort.c',
  'unique/sort_bucket.c',
  'unique/table.c',
)
shared_stage_sources = files(
  'shared/float_rows/stages.c',
  'shared/row_quant/stages.c',
  'shared/scaled_rows/stages.c',
  'shared/transpose/stages.c',
)
stage_sources = {}
foreach op : operators
  if import('fs').exists(op / 'driver.c') # the others run on a shared one
    driver_sources += files(op / 'driver.c')
  endif
  stage_sources += {op: files(op / 'stages.c')}
endforeach

shim = static_library(
  'hwy_shim',
  'hwy/sort.cc',
  cpp_args: highway[0].version().version_compare('<1.0.5') ? '-DHIGHWAY_NEEDS_SORTER' : [],
  include_directories: private_include,
  dependencies: highway,
  gnu_symbol_visibility: 'inlineshidden',
  pic: true,
)

driver_sources = files(
  'quant_update_scatter/indices.c',
  'shared/groups.c',
  'shared/row_quant/driver.c',
  'shared/scaled_rows/feeder.c',
  'shared/short_rows/repeater.c',
  'shared/strided_copy.c',
  'unique/distribute.c',
  'unique/hash.c',
  'unique/job.c',
  'unique/merge.c',
  'unique/radix.c',
  'unique/sort.c',
  'unique/sort_bucket.c',
  'unique/table.c',
)
stage_sources = files('../dispatch/target.c', 'shared/row_quant/stages.c', 'shared/scaled_rows/stages.c')
foreach op : operators
  if import('fs').exists(op / 'driver.c') # the others run on a shared one
    driver_sources += files(op / 'driver.c')
  endif
  stage_sources += files(op / 'stages.c')
endforeach

# The compiler arguments for each build of the stages. Nothing else gets -m flags. An emulated build
# has a target's lanes without its instructions, so that the tests can run it on any machine.
target_args = {}
foreach name, target : all_targets
  common = ['-DTARGET_HEADER="kernels/simd/@0@.h"'.format(name), '-DVECTOR_BYTES=@0@'.format(target['bytes'])]
  native = target['cpu'] == 'any' ? [] : ['-DNATIVE']
  needs = ['0']
  foreach feature : target['features']
    native += '-m' + feature
    needs += 'FEATURE_' + feature.to_upper()
  endforeach
  foreach id, extra : {
    name: native + ['-DTARGET_FEATURES=' + '|'.join(needs)],
    name + '_emulated': ['-DEMULATED', '-fno-inline', '-DTARGET_FEATURES=0'],
  }
    target_args += {id: common + extra + ['-DTARGET=' + id, '-DTARGET_NAME="@0@"'.format(id)]}
  endforeach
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

kernel_objects = [shim.extract_all_objects(recursive: false)]
foreach name : targets
  kernel_objects += static_library(
    name,
    stage_sources,
    c_args: target_args[name],
    override_options: meson.is_subproject() ? ['optimization=2'] : [], # whatever the parent's is
    include_directories: private_include,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ).extract_all_objects(recursive: false)
endforeach

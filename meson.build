project(
  'tilekey',
  ['c', 'cpp'],
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: [
    'c_std=c11',
    'cpp_std=c++17',
    'cpp_eh=none',
    'cpp_rtti=false',
    'optimization=2',
    'debug=false',
    'warning_level=2',
    'default_library=both',
  ],
)

# An operator has a file of this name in each folder. docs/extending.md has the recipe.
operators = [
  'swiglu_quant',
  'quant_update_scatter',
  'dequantize',
  'addr',
  'matrix_diag',
  'unique',
  'quantize',
  'pack_weights',
  'unpack_weights',
  'matmul',
  'attention',
  'rms_norm_quant',
  'rope',
  'route',
  'combine',
  'layer_norm_quant',
  'activate_quant',
  'pool',
  'sample',
  'gated_delta',
  'causal_conv',
]

# A target is compiled with its `flags`, and runs on a CPU that has its `features`. One that has a
# `base` compiles only its own `operators`, and takes the others from that, which may have a base too.
avx2_features = ['avx2', 'fma', 'f16c', 'popcnt', 'bmi', 'bmi2']
avx2_flags = ['-mavx2', '-mfma', '-mf16c', '-mpopcnt', '-mbmi', '-mbmi2']
avx512_features = avx2_features + ['avx512f', 'avx512bw', 'avx512dq', 'avx512vl']
avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
# `hints` are used where the compiler knows them. Arm's register tiles spill if GCC reorders
# instructions before it allocates registers.
arm_hints = ['-fno-schedule-insns', '-fno-tree-ter']
dot_product_operators = ['matmul', 'attention']
all_targets = {
  'avx512_vnni': {
    'cpu': 'x86_64',
    'bytes': 64,
    'features': avx512_features + ['avx512_vnni'],
    'flags': avx512_flags + ['-mavx512vnni'],
    'base': 'avx512',
    'operators': dot_product_operators,
  },
  'avx512': {'cpu': 'x86_64', 'bytes': 64, 'features': avx512_features, 'flags': avx512_flags},
  'avx_vnni': {
    'cpu': 'x86_64',
    'bytes': 32,
    'features': avx2_features + ['avx_vnni'],
    'flags': avx2_flags + ['-mavxvnni'],
    'base': 'avx2',
    'operators': dot_product_operators,
  },
  'avx2': {'cpu': 'x86_64', 'bytes': 32, 'features': avx2_features, 'flags': avx2_flags},
  'neon_i8mm': {
    'cpu': 'aarch64',
    'bytes': 16,
    'features': ['dotprod', 'i8mm'],
    'flags': ['-march=armv8.2-a+dotprod+i8mm'],
    'hints': arm_hints,
    'base': 'neon_dotprod',
    'operators': ['matmul'],
  },
  'neon_dotprod': {
    'cpu': 'aarch64',
    'bytes': 16,
    'features': ['dotprod'],
    'flags': ['-march=armv8.2-a+dotprod'],
    'hints': arm_hints,
    'base': 'neon',
    'operators': dot_product_operators,
  },
  'neon': {'cpu': 'aarch64', 'bytes': 16, 'features': [], 'flags': []},
  'portable': {'cpu': 'any', 'bytes': 16, 'features': [], 'flags': []},
}
target_order = ['avx512_vnni', 'avx512', 'avx_vnni', 'avx2', 'neon_i8mm', 'neon_dotprod', 'neon', 'portable'] # best first

# Each target and then its bases, nearest first.
lineages = {}
foreach name : target_order
  lineage = [name]
  foreach other : target_order # a base comes after what is built over it
    if other == all_targets[lineage[-1]].get('base', '')
      lineage += other
    endif
  endforeach
  lineages += {name: lineage}
endforeach

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-ffp-contract=off', # a multiply-add is fused where the code says so, and nowhere else
  '-fno-fast-math',
  '-fno-strict-aliasing', # plans live in opaque shells, and tensors are bytes
  cc.get_supported_arguments(
    '-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2',
    '-Wno-missing-field-initializers', '-Wno-format-truncation',
    '-Wno-pass-failed', # SIMDe asks Clang to vectorise loops that it cannot
    '-Wno-psabi', # vectors wider than the baseline never cross a file
  ),
  language: 'c',
)

if not cc.has_header('simde/simde-common.h')
  error('SIMDe is missing: install libsimde-dev, or run ./dev build')
endif
libm = cc.find_library('m', required: false)
threads = dependency('threads')
highway = [dependency('libhwy-contrib', version: '>=1.0.3'), dependency('libhwy')]
openmp = dependency('openmp', required: get_option('openmp'))

targets = []
foreach name : target_order
  target = all_targets[name]
  wanted = target['cpu'] == host_machine.cpu_family() and lineages[name][-1] in get_option('targets')
  if target['cpu'] == 'any' or (wanted and cc.has_multi_arguments(target['flags']))
    targets += name
  endif
endforeach

configure_file(
  output: 'config.h',
  configuration: {
    'TK_VERSION': '"@0@"'.format(meson.project_version()),
    'TK_CPU_FAMILY': '"@0@"'.format(host_machine.cpu_family()),
    'TK_OPERATORS(X)': 'X(@0@)'.format(') X('.join(operators)),
    'TK_TARGETS(X)': 'X(@0@)'.format(') X('.join(targets)),
  },
)

public_include = include_directories('include')
private_include = [public_include, include_directories('.')]

install_library = not get_option('python')
if install_library
  subdir('include')
endif
subdir('tiling')
subdir('kernels')
subdir('dispatch')

library_dependencies = [libm, threads, openmp, highway]

# OpenMP's threads outlive a call, so dlclose must not unmap the runtime that they wait in.
exports = 'dispatch/exports.map'
library_link_args = cc.get_supported_link_arguments(
  '-Wl,-z,nodelete',
  '-Wl,--version-script=' + meson.current_source_dir() / exports,
)
libtilekey = library(
  'tilekey',
  tiling_sources + driver_sources + dispatch_sources,
  include_directories: private_include,
  objects: kernel_objects,
  link_language: 'c',
  link_args: library_link_args,
  link_depends: exports,
  dependencies: library_dependencies,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  soversion: 0,
  install: install_library,
)
tilekey_dep = declare_dependency(link_with: libtilekey, include_directories: public_include)
meson.override_dependency('tilekey', tilekey_dep)
if install_library
  import('pkgconfig').generate(libtilekey, description: 'SIMD kernels for CPU inference')
  subdir('cmake')
endif

# The same objects, for programs that must not depend on finding the shared library.
tilekey_inside = declare_dependency(
  link_with: static_library('tilekey_inside', objects: libtilekey.extract_all_objects(recursive: true)),
  include_directories: public_include,
  dependencies: library_dependencies,
)

subdir('lab')
subdir('bench')
if get_option('python') or get_option('binding_for') != ''
  subdir('python')
endif
if get_option('llama_cpp') != ''
  subdir('adapters/ggml')
endif
if not get_option('python') and not meson.is_subproject()
  subdir('examples')
  subdir('tests')
endif

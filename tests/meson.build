cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# The library's own targets, and emulated builds of the two whose lanes a machine may lack.
emulated = ['avx512_emulated', 'neon_emulated']
configure_file(
  output: 'test_config.h',
  configuration: {'TEST_TARGETS(X)': 'X(@0@)'.format(') X('.join(targets + emulated))},
)

target_libraries = []
foreach name : targets + emulated
  target_libraries += static_library(
    'test_' + name,
    ['harness/probes.c'] + (name in emulated ? stage_sources : []),
    c_args: target_args[name],
    include_directories: private_include,
  )
endforeach

harness_sources = files(
  'harness/encoders.c',
  'harness/example.c',
  'harness/guarded.c',
  'harness/harness.c',
  'harness/quantiser.c',
  'harness/random.c',
  'harness/targets.c',
  'reference/numbers.c',
)
foreach op : operators
  harness_sources += files('reference' / op + '.c')
endforeach
harness = declare_dependency(
  link_with: static_library(
    'harness',
    harness_sources,
    include_directories: private_include,
    link_with: target_libraries,
    dependencies: cmocka,
  ),
  include_directories: private_include,
  dependencies: [cmocka, tilekey_inside],
)

# Tests run side by side, so idle threads must sleep and not spin.
test_environment = {'OMP_WAIT_POLICY': 'passive'}

foreach name : operators + ['float8', 'hosts', 'interface', 'machine', 'paged', 'partition', 'simd']
  test(name, executable(name, name + '.c', dependencies: harness), env: test_environment, timeout: 600)
endforeach

# Exhaustive checks, for `./dev slow`.
add_test_setup('usual', exclude_suites: 'slow', is_default: true)
add_test_setup('slow')
foreach name : ['float8', 'gate']
  test('slow ' + name, executable('slow_' + name, 'slow' / name + '.c', dependencies: harness), suite: 'slow', timeout: 0)
endforeach

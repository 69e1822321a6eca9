cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

# The library's own targets, and emulated builds of those whose lanes a machine may lack.
emulated = []
if get_option('emulated_targets')
  emulated = ['avx512_vnni', 'avx512', 'avx_vnni', 'neon_i8mm', 'neon_dotprod', 'neon']
endif
test_targets = []
base_targets = []
target_libraries = []
foreach suffix, names : {'': targets, '_emulated': emulated}
  foreach name : names
    id = name + suffix
    test_targets += id
    sources = suffix == '' ? [] : target_sources[id]
    if 'base' not in all_targets[name]
      base_targets += id
      sources += 'harness/probes.c'
    endif
    if sources.length() > 0
      target_libraries += static_library('test_' + id, sources, c_args: target_args[id], include_directories: private_include)
    endif
  endforeach
endforeach
configure_file(
  output: 'test_config.h',
  configuration: {
    'TEST_TARGETS(X)': 'X(@0@)'.format(') X('.join(test_targets)),
    'BASE_TARGETS(X)': 'X(@0@)'.format(') X('.join(base_targets)),
    'CORPUS_PATH': '"@0@"'.format(meson.current_source_dir() / 'corpus.txt'),
  },
)

harness_sources = files(
  'harness/corpus.c',
  'harness/encoders.c',
  'harness/example.c',
  'harness/guarded.c',
  'harness/harness.c',
  'harness/row_quant_examples.c',
  'harness/key_cover.c',
  'harness/random.c',
  'harness/recipe.c',
  'harness/settled.c',
  'harness/targets.c',
  'harness/weights.c',
  'reference/numbers.c',
  'reference/packed.c',
  'reference/scale_search.c',
)
foreach op : operators
  harness_sources += files('reference' / op + '.c')
endforeach
harness_library = static_library(
  'harness',
  harness_sources,
  include_directories: private_include,
  link_with: target_libraries,
  dependencies: cmocka,
)
harness = declare_dependency(
  link_with: harness_library,
  include_directories: private_include,
  dependencies: [cmocka, tilekey_inside],
)

# Tests run side by side, so idle threads must sleep and not spin.
test_environment = {'OMP_WAIT_POLICY': 'passive'}

foreach name : operators + ['paged']
  test(name, executable(name, 'ops' / name + '.c', dependencies: harness), env: test_environment, timeout: 1800,
       suite: name in operators ? 'operators' : [])
endforeach
foreach name : ['allocation', 'bounds', 'callers', 'digests', 'findings', 'float8', 'hosts', 'interface', 'keys', 'overlap',
                'partition', 'profile', 'program', 'simd', 'team', 'tuning']
  wrapped = name == 'allocation' ? ['-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=aligned_alloc'] : []
  test(name, executable(name, 'core' / name + '.c', dependencies: harness, link_args: wrapped), env: test_environment, timeout: 1800,
       priority: name == 'partition' ? 1 : 0) # the longest starts first
endforeach
test('machine', executable('machine', 'core/machine.c', objects: tilekey_command.extract_objects('base/errors.c', 'base/memory.c', 'base/text.c'), dependencies: harness))
test('tuner', executable('tuner', 'core/tuner.c', lab_sources, include_directories: private_include, dependencies: [cmocka, tilekey_inside],
                         link_args: '-Wl,--wrap=clock_gettime,--wrap=tk_note_piece,--wrap=tk_program_run'))
test('sort target', executable('sort_target', 'core/sort_target.cc', include_directories: private_include, link_with: shim, dependencies: highway))
executable('update_corpus', 'update_corpus.c', dependencies: harness)

if get_option('default_library') != 'static'
  loading = executable('loading', 'core/loading.c', include_directories: private_include,
                       dependencies: [cmocka, libm, cc.find_library('dl', required: false)])
  plugin = get_option('default_library') == 'both' ? libtilekey.get_shared_lib() : libtilekey
  test('loading', loading, args: plugin.full_path(), depends: plugin, timeout: 600)
endif

# Exhaustive checks, for `./dev slow`.
add_test_setup('usual', exclude_suites: 'slow', is_default: true)
add_test_setup('slow')
foreach name : ['float8', 'gate', 'large']
  test('slow ' + name, executable('slow_' + name, 'slow' / name + '.c', dependencies: harness), suite: 'slow', timeout: 0,
       is_parallel: name != 'large')
endforeach

if get_option('fuzzers')
  subdir('fuzz')
endif

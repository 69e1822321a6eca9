# The code under test is compiled again, with the counters that guide libFuzzer. Stages are not.
guided = ['-fsanitize=fuzzer-no-link']
guided_drivers = static_library(
  'guided_drivers',
  driver_sources,
  c_args: guided + ['-fno-sanitize-coverage=trace-cmp'], # tracing their loops would take most of the time
  include_directories: private_include,
)
guided_library = static_library(
  'guided',
  tiling_sources + dispatch_sources + command_sources,
  c_args: guided,
  link_with: guided_drivers,
  include_directories: private_include,
  objects: kernel_objects,
  dependencies: library_dependencies,
)

enclosed = '-Wl,--wrap=' + ',--wrap='.join(['exit', 'fopen', 'fopen64', 'fclose', 'posix_memalign', 'free'])
foreach name : ['npy', 'options', 'plan', 'shapes', 'system', 'tuning']
  executable(
    'fuzz_' + name,
    ['fuzz_' + name + '.c', 'enclosure.c'] + (name == 'plan' ? ['edits.c'] : []),
    include_directories: private_include,
    link_args: ['-fsanitize=fuzzer', enclosed],
    link_with: [guided_library, harness_library],
    dependencies: [library_dependencies, cmocka],
  )
endforeach

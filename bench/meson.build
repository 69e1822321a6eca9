command_sources = files(
  'bench.c',
  'cli.c',
  'command.c',
  'explain.c',
  'fill.c',
  'info.c',
  'instance.c',
  'jobs.c',
  'json.c',
  'limit.c',
  'limit_loop.c',
  'main.c',
  'npy.c',
  'npy_header.c',
  'race.c',
  'request.c',
  'rotation.c',
  'run.c',
  'shape_list.c',
  'sweep.c',
  'timeline.c',
  'timing.c',
  'tune.c',
  'workloads/workload.c',
)
foreach op : operators
  command_sources += files('workloads' / op + '.c')
endforeach

tilekey_command = executable(
  'tilekey',
  command_sources,
  include_directories: include_directories('..'), # for config.h, the list of operators
  dependencies: tilekey_inside,
  link_language: 'c',
  build_by_default: not meson.is_subproject(),
  install: not meson.is_subproject(),
)

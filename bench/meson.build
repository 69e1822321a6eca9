command_sources = files(
  'base/errors.c',
  'base/memory.c',
  'base/parse.c',
  'base/text.c',
  'cases/command.c',
  'cases/fill.c',
  'cases/instance.c',
  'cases/jobs.c',
  'cases/plan_json.c',
  'cases/request.c',
  'cases/workload.c',
  'commands/bench.c',
  'commands/explain.c',
  'commands/info.c',
  'commands/run.c',
  'commands/sweep.c',
  'commands/tune.c',
  'io/json.c',
  'io/npy.c',
  'io/npy_header.c',
  'io/shape_list.c',
  'main.c',
  'measure/limit.c',
  'measure/limit_loop.c',
  'measure/race.c',
  'measure/rotation.c',
  'measure/timeline.c',
  'measure/timing.c',
)
foreach op : operators
  command_sources += files('cases/workloads' / op + '.c')
endforeach

tilekey_command = executable(
  'tilekey',
  command_sources,
  include_directories: private_include,
  dependencies: tilekey_inside,
  link_language: 'c',
  build_by_default: not meson.is_subproject(),
  install: not meson.is_subproject(),
)

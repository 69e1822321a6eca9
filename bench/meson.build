command_sources = lab_sources + files(
  'base/errors.c',
  'base/memory.c',
  'base/parse.c',
  'base/text.c',
  'cases/axes.c',
  'cases/command.c',
  'cases/fill.c',
  'cases/instance.c',
  'cases/jobs.c',
  'cases/made_up_weights.c',
  'cases/plan_json.c',
  'cases/request.c',
  'cases/workload.c',
  'commands/bench.c',
  'commands/calibrate.c',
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
  'measure/arithmetic.c',
  'measure/fit.c',
  'measure/limit.c',
  'measure/limit_loop.c',
  'measure/swept.c',
  'measure/timeline.c',
  'measure/timing.c',
)
foreach op : operators
  command_sources += files('cases/workloads' / op + '.c')
endforeach

arithmetic_loops = []
foreach name : targets
  arithmetic_loops += static_library(
    'arithmetic_' + name,
    'measure/arithmetic_loop.c',
    c_args: target_args[name],
    include_directories: private_include,
    build_by_default: false,
  )
endforeach

tilekey_command = executable(
  'tilekey',
  command_sources,
  include_directories: private_include,
  dependencies: tilekey_inside,
  link_with: arithmetic_loops,
  link_language: 'c',
  build_by_default: not meson.is_subproject(),
  install: not meson.is_subproject(),
)

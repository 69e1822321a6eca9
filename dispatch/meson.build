dispatch_sources = files(
  'apply.c',
  'bind.c',
  'cpu.c',
  'descriptor.c',
  'explain.c',
  'machine.c',
  'plan.c',
  'run.c',
  'system.c',
  'table.c',
  'threads.c',
)

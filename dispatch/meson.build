dispatch_sources = files(
  'apply.c',
  'bind.c',
  'descriptor.c',
  'explain.c',
  'limits/arithmetic.c',
  'limits/memory_loop.c',
  'limits/rates.c',
  'machine/cpu.c',
  'machine/machine.c',
  'machine/system.c',
  'plan.c',
  'profile/model.c',
  'profile/profile.c',
  'profile/table.c',
  'profile/trace.c',
  'profile/watch.c',
  'program/build.c',
  'program/explain.c',
  'program/plans.c',
  'program/schedule.c',
  'program/walk.c',
  'run.c',
  'table.c',
  'team.c',
  'threads.c',
  'tuning/saving.c',
  'tuning/tuning.c',
  'tuning/tuning_text.c',
)

# The sources and compiler arguments of each target. Nothing else gets its flags. An emulated build
# has a target's lanes without its instructions, so that the tests can run it on any machine.
target_sources = {}
target_args = {}
foreach name, target : all_targets
  own = target.get('operators', operators)
  sources = files('target.c') + ('base' in target ? [] : shared_stage_sources)
  foreach op : own
    sources += stage_sources[op]
  endforeach
  needs = ['0']
  foreach feature : target['features']
    needs += 'FEATURE_' + feature.to_upper()
  endforeach
  native = (target['cpu'] == 'any' ? [] : ['-DNATIVE']) + target['flags']
  native += cc.get_supported_arguments(target.get('hints', []))
  emulated = name + '_emulated'
  arm = target['cpu'] == 'aarch64' ? ['-DEMULATES_ARM'] : [] # for its register tiles
  emulated_lineage = []
  foreach link : lineages[name]
    emulated_lineage += link != name and link == lineages[name][-1] ? 'portable' : link + '_emulated'
  endforeach
  foreach id, extra : {
    name: native + ['-DTARGET_FEATURES=' + '|'.join(needs)],
    emulated: arm + ['-DEMULATED', '-fno-inline', '-DTARGET_FEATURES=0'],
  }
    lineage = id == name ? lineages[name] : emulated_lineage
    target_sources += {id: sources}
    target_args += {id: extra + [
      '-DTARGET=' + id,
      '-DNEAREST_BASE=' + lineage.get(1, id),
      '-DBASE_TARGET=' + lineage[-1],
      '-DTARGET_NAME="@0@"'.format(id),
      '-DTARGET_LINEAGE="@0@"'.format('","'.join(lineage)),
      '-DTARGET_HEADER="kernels/simd/@0@.h"'.format(name),
      '-DTARGET_OPERATORS=X(@0@)'.format(')X('.join(own)),
      '-DVECTOR_BYTES=@0@'.format(target['bytes']),
    ]}
  endforeach
endforeach

kernel_objects = [shim.extract_all_objects(recursive: false)]
foreach name : targets
  kernel_objects += static_library(
    name,
    target_sources[name] + files('limits/arithmetic_loop.c'),
    c_args: target_args[name],
    override_options: meson.is_subproject() ? ['optimization=2'] : [], # whatever the parent's is
    include_directories: private_include,
    gnu_symbol_visibility: 'hidden',
    pic: true,
  ).extract_all_objects(recursive: false)
endforeach

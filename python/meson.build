python = import('python').find_installation(get_option('binding_for'), pure: false)
numpy_headers = run_command(python, '-c', 'import numpy; print(numpy.get_include())', check: true)

# Distributions' dlpack.h is too old to have the exchange table. DLPack's makers ship a recent one.
dlpack_headers = run_command(
  python, '-c', 'import importlib.metadata as m; print(m.distribution("apache-tvm-ffi").locate_file("tvm_ffi/include"))',
  check: true,
)

python.extension_module(
  '_core',
  lab_sources,
  files(
    'binding/arrays.c',
    'binding/call.c',
    'binding/module.c',
    'binding/operator_type.c',
    'binding/options.c',
    'binding/program_study.c',
    'binding/recording.c',
    'binding/reuse.c',
    'binding/settings.c',
    'binding/study.c',
  ),
  include_directories: private_include,
  c_args: ['-isystem', numpy_headers.stdout().strip(), '-isystem', dlpack_headers.stdout().strip()],
  dependencies: [python.dependency(), tilekey_inside],
  link_language: 'c',
  subdir: 'tilekey',
  install: get_option('python'),
)
if not get_option('python')
  subdir_done()
endif

compiled = []
foreach package : ['.', 'lab', 'models', 'models/encoders', 'models/families', 'report', 'transformers', 'vllm']
  compiled += package / '__pycache__'
endforeach
install_subdir('tilekey', install_dir: python.get_install_dir(), install_tag: 'python-runtime', exclude_directories: compiled)

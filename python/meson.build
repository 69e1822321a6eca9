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

python.install_sources(
  'tilekey/__init__.py',
  'tilekey/_arrays.py',
  'tilekey/_attention.py',
  'tilekey/_core.pyi',
  'tilekey/_layer.py',
  'tilekey/_matrices.py',
  'tilekey/_options.py',
  'tilekey/_quantisers.py',
  'tilekey/_schema.py',
  'tilekey/_study.py',
  'tilekey/_unique.py',
  'tilekey/_weights.py',
  'tilekey/ascend.py',
  'tilekey/llama_cpp.py',
  'tilekey/py.typed',
  'tilekey/torch_ops.py',
  subdir: 'tilekey',
)
python.install_sources(
  'tilekey/report/__init__.py',
  'tilekey/report/__main__.py',
  'tilekey/report/contents.py',
  'tilekey/report/families.py',
  'tilekey/report/figures.py',
  'tilekey/report/output.py',
  'tilekey/report/results.py',
  subdir: 'tilekey/report',
)
python.install_sources(
  'tilekey/transformers/__init__.py',
  'tilekey/transformers/_architecture.py',
  'tilekey/transformers/_cache.py',
  'tilekey/transformers/_checkpoint.py',
  'tilekey/transformers/_decoder.py',
  'tilekey/transformers/_gguf.py',
  'tilekey/transformers/_model.py',
  'tilekey/transformers/_packing.py',
  'tilekey/transformers/_ranks.py',
  'tilekey/transformers/_rope.py',
  subdir: 'tilekey/transformers',
)

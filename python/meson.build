python = import('python').find_installation(pure: false)
numpy_headers = run_command(python, '-c', 'import numpy; print(numpy.get_include())', check: true)

python.extension_module(
  '_core',
  files('binding/arrays.c', 'binding/call.c', 'binding/module.c', 'binding/reuse.c'),
  c_args: ['-isystem', numpy_headers.stdout().strip()],
  dependencies: [python.dependency(), tilekey_inside],
  link_language: 'c',
  subdir: 'tilekey',
  install: true,
)

python.install_sources(
  'tilekey/__init__.py',
  'tilekey/_arrays.py',
  'tilekey/_core.pyi',
  'tilekey/_operators.py',
  'tilekey/_options.py',
  'tilekey/ascend.py',
  'tilekey/py.typed',
  'tilekey/torch_ops.py',
  subdir: 'tilekey',
)
python.install_sources(
  'tilekey/report/__init__.py',
  'tilekey/report/__main__.py',
  'tilekey/report/figures.py',
  'tilekey/report/page.py',
  'tilekey/report/results.py',
  subdir: 'tilekey/report',
)

# The plug-in needs ggml's private headers, and none of its libraries: the host brings those.
fs = import('fs')
ggml = get_option('llama_cpp') / 'ggml'
if not fs.is_absolute(ggml) or not fs.exists(ggml / 'src' / 'ggml-backend-impl.h')
  error('llama_cpp is "@0@", but it must be the absolute path of a folder with llama.cpp\'s source'.format(get_option('llama_cpp')))
endif
ggml_settings = fs.read(ggml / 'CMakeLists.txt')
ggml_version = []
foreach part : ['MAJOR', 'MINOR', 'PATCH']
  after = ggml_settings.split('set(GGML_VERSION_@0@ '.format(part))
  ggml_version += after.length() > 1 ? after[1].split(')')[0].strip() : '0'
endforeach
if ggml_version[0] != '1'
  error('that llama.cpp has ggml @0@, but the plug-in needs 1.x'.format('.'.join(ggml_version)))
endif
ggml_args = [
  '-isystem' + ggml / 'include',
  '-isystem' + ggml / 'src',
  '-DBUILT_FOR_GGML="@0@"'.format('.'.join(ggml_version)),
]

dl = cc.find_library('dl', required: false)
plugin_folder = get_option('libdir') / 'tilekey'
shared_module(
  'ggml-tilekey',
  files(
    'attention.c',
    'backend.c',
    'device.c',
    'mask.c',
    'products.c',
    'profiling.c',
    'recurrent.c',
    'report.c',
    'restore.c',
    'rewrite.c',
    'rope.c',
    'rows.c',
    'weights.c',
  ),
  c_args: ggml_args,
  dependencies: [tilekey_inside, dl],
  link_language: 'c',
  link_args: ['-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('python') ? python.get_install_dir() / 'tilekey' : plugin_folder,
)
if get_option('python')
  subdir_done()
endif
shared_module('tilekey-preload', 'preload.c', dependencies: dl, install: true, install_dir: plugin_folder)

# One launcher finds the plug-in beside itself, in the build folder. The other is installed.
configure_file(input: 'tilekey-llama.in', output: 'tilekey-llama', configuration: {'FOLDER': '.'})
up = []
foreach _ : get_option('bindir').split('/')
  up += '..'
endforeach
install_data(
  configure_file(input: 'tilekey-llama.in', output: 'tilekey-llama.installed', configuration: {'FOLDER': '/'.join(up) / plugin_folder}),
  rename: 'tilekey-llama',
  install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x',
)

# What CMake's find_package looks for. Paths are relative, so that an installation can be moved.
package_directory = get_option('libdir') / 'cmake' / 'tilekey'
to_prefix = []
foreach _ : package_directory.split('/')
  to_prefix += '..'
endforeach

foreach name : ['tilekey-config.cmake', 'tilekey-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'version': meson.project_version(),
      'includedir': import('fs').is_absolute(package_directory) ? get_option('prefix') / get_option('includedir')
        : '${CMAKE_CURRENT_LIST_DIR}' / '/'.join(to_prefix) / get_option('includedir'),
    },
    install_dir: package_directory,
  )
endforeach

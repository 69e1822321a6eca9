install_subdir('tilekey', install_dir: get_option('includedir'))

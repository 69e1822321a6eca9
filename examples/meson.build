foreach name : ['engine', 'first', 'rows']
  test('example ' + name, executable(name, name + '.c', dependencies: [tilekey_dep, threads]))
endforeach
test('example layer', executable('layer', 'layer.c', dependencies: [tilekey_dep, threads]), args: ['3', '6426b119'], timeout: 600)

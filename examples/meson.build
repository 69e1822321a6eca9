foreach name : ['engine', 'first', 'rows']
  test('example ' + name, executable(name, name + '.c', dependencies: [tilekey_dep, threads]))
endforeach

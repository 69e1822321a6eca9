foreach name : ['first']
  test('example ' + name, executable(name, name + '.c', dependencies: tilekey_dep))
endforeach

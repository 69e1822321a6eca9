lab_sources = files('candidates.c', 'counters.c', 'race.c', 'rotation.c', 'sampling.c')

lab_sources = files('candidates.c', 'counters.c', 'race.c', 'rotation.c', 'runner.c', 'sampling.c', 'tuner.c')

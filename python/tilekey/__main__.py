"""python -m tilekey: the command's explain, bench and tune, for a model in place of an operator."""

from tilekey.lab._command import main

if __name__ == "__main__":
    main()

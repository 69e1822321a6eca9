"""Times tilekey against other libraries. Run it with `./dev peers`."""

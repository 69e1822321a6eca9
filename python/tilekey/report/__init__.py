"""Pictures of sweeps. Run `python -m tilekey.report results.json`; it needs matplotlib."""

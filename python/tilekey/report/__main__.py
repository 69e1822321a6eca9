"""Draw the JSON of `tilekey sweep` or `tilekey bench` as one HTML page.

With two files, the page also shows what got faster or slower from the first to the second.
"""

import argparse
import sys
from pathlib import Path

from tilekey.report import results


def main() -> None:
    """Write the page, or exit with the cause."""
    parser = argparse.ArgumentParser(prog="python -m tilekey.report", description=__doc__)
    parser.add_argument("first", type=Path, metavar="results.json")
    parser.add_argument("second", type=Path, nargs="?", metavar="later.json")
    parser.add_argument("--out", type=Path, help="the page; by default the last file's, as .html")
    options = parser.parse_args()
    files = [path for path in (options.first, options.second) if path]
    out = options.out or files[-1].with_suffix(".html")
    if out.resolve() in [path.resolve() for path in files]:
        parser.error(f"the page would replace {out}")
    try:
        from tilekey.report import page
    except ImportError as error:
        sys.exit(f"tilekey.report: {error}; run: pip install matplotlib")
    try:
        out.write_text(page.render(*map(results.read, reversed(files))), encoding="utf-8")
    except (OSError, ValueError) as error:
        sys.exit(f"tilekey.report: {error}")
    print(out)


if __name__ == "__main__":
    main()

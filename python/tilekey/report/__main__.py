"""Draw the JSON of `tilekey sweep` or `tilekey bench` as one HTML page.

It also takes that of `python -m tilekey explain` and `bench`, for a model's step.

Cases from all the files are drawn together. Those that are in several are also compared.
"""

import argparse
import sys
from pathlib import Path

from tilekey.report import results


def main() -> None:
    """Write the page, or exit with the cause."""
    parser = argparse.ArgumentParser(prog="python -m tilekey.report", description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="results.json")
    parser.add_argument("--out", type=Path, help="the page; by default the last file's, as .html")
    parser.add_argument("--png", type=Path, metavar="FOLDER", help="also save each picture there")
    parser.add_argument("--svg", type=Path, metavar="FOLDER", help="the same, as SVG")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also save every candidate's time")
    options = parser.parse_args()
    out = options.out or options.files[-1].with_suffix(".html")
    for written in filter(None, (out, options.csv)):
        if written.resolve() in [path.resolve() for path in options.files]:
            parser.error(f"the report would replace {written}")
    try:
        from tilekey.report import contents, output
    except ImportError as error:
        sys.exit(f"tilekey.report: {error}; run: pip install matplotlib")
    try:
        files = list(map(results.read, options.files))
        parts = list(contents.parts(files))
        output.page(parts, out)
        for suffix in ("png", "svg"):
            if folder := getattr(options, suffix):
                output.pictures(parts, folder, suffix)
        if options.csv:
            output.table(files, options.csv)
    except (OSError, ValueError) as error:
        sys.exit(f"tilekey.report: {error}")
    print(out)


if __name__ == "__main__":
    main()

"""`python -m pbdn_pymc.cli` is the `pbdn` command."""

from pbdn_pymc.cli import main

if __name__ == "__main__":
    raise SystemExit(main())

"""``python -m driftfed``."""

from driftfed.cli import main

if __name__ == "__main__":
    main()

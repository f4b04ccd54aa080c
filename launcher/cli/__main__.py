"""`python -m launcher.cli` is `inkdry`."""

from launcher.cli.main import main

raise SystemExit(main())

"""`python -m cupola`."""

import sys

from cupola.cli.main import main

sys.exit(main())

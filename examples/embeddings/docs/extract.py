"""Makes a page of the `///` comments in headers: `extract.py HEADER... PAGE`."""

import re
import sys
from pathlib import Path

*headers, page = map(Path, sys.argv[1:])
text = "".join(header.read_text() for header in headers)
found = re.findall(r"(?m)^/// (.*)\n([^{;]+)", text)
page.write_text("".join(f"- `{code.strip()}`: {comment}\n" for comment, code in found))

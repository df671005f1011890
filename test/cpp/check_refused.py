"""Usage: check_refused.py SOURCE COMPILER [FLAG]...

Each line of SOURCE that ends in `// refused: TEXT` must cause one error, which contains TEXT, and
there must be no other error.
"""

import collections
import re
import subprocess
import sys
from pathlib import Path

source, *compiler = sys.argv[1:]
expected = collections.Counter(re.findall(r"// refused: (.*)", Path(source).read_text()))
done = subprocess.run([*compiler, "-fsyntax-only", source], capture_output=True, text=True)
errors = [line for line in done.stderr.splitlines() if " error: " in line]
found = collections.Counter(next((t for t in expected if t in error), error) for error in errors)
if not expected or found != expected:
    sys.exit(f"{done.stderr}\nMissing: {dict(expected - found)}\nOthers: {dict(found - expected)}")

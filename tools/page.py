"""report.html's script, which causext.c holds as C strings, as a file that tools can read.

    page.py out FILE    writes the script to FILE
    page.py in FILE     puts FILE in its place
"""

import json
import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "causext.c"
SCRIPT = re.compile(r'(?<=^"<script>",\n).*?(?=^"</script>",\n)', re.M | re.S)


def main() -> None:
    direction, file = sys.argv[1], Path(sys.argv[2])
    source = SOURCE.read_text()
    if direction == "out":
        lines = SCRIPT.findall(source)[0].replace("?\\?", "??").splitlines()
        file.write_text("".join(json.loads(line[:-1]) + "\n" for line in lines))
    else:  # ?? could start one of C's trigraphs
        strings = "".join(json.dumps(line) + ",\n" for line in file.read_text().splitlines())
        SOURCE.write_text(SCRIPT.sub(lambda _: strings.replace("??", "?\\?"), source))


if __name__ == "__main__":
    main()

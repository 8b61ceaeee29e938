"""A format that does not fit its values is an internal error, however rare the message."""

import re
import subprocess

from harness import ROOT

CODES = {"i64": "dx0123456", "f64": "0123456", "Span": "rsqjhmf", "const char *": "rsqjhmf"}


def read_syntax_tree():
    """Every node of clang's dump, as its line and its children."""
    dump = subprocess.check_output(["clang", "--target=x86_64-pc-windows-msvc", "-fsyntax-only",
                                    "-Xclang", "-ast-dump", ROOT / "causext.c"], text=True)
    nodes, path = [], [("", [])]
    for line in dump.splitlines():
        text = line.lstrip(" |`-")
        del path[1 + (len(line) - len(text)) // 2:]
        nodes.append((text, []))
        path[-1][1].append(nodes[-1])
        path.append(nodes[-1])
    return nodes


def outermost(node, kind):
    if node[0].startswith(kind):
        return [node]
    return [found for child in node[1] for found in outermost(child, kind)]


def test_each_format_fits_its_values():
    formats = []
    for text, children in read_syntax_tree():
        if text.startswith("CallExpr") and "const char *, const Value *, i32)" in children[0][0]:
            types = [re.search(r"'Value \(\*\)\((.*)\)'", callee[0])[1]
                     for _, (callee, _) in outermost(children[3], "CallExpr")]
            formats += [(literal[0].partition(" lvalue ")[2], types)
                        for literal in outermost(children[2], "StringLiteral")]
    assert len(formats) > 400
    for format, types in formats:
        codes = [code for code in re.findall("%(.)", format) if code not in "%+"]
        assert len(codes) == len(types), format
        assert all(code in CODES[type] for code, type in zip(codes, types)), format

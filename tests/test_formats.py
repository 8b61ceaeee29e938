"""A format that does not fit its values is an internal error, however rare the message."""

import re
import subprocess

from harness import ROOT

STRING = r'"(?:[^"\\]|\\.)*"'
TOKEN = re.compile(STRING + r"|'(?:[^'\\]|\\.)*'|[][(){},]|[^][(){},\"']+")


def split_arguments(text, start):
    arguments, depth = [""], 0
    for token in TOKEN.finditer(text, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth < 0:
            return arguments
        if depth == 0 and token[0] == ",":
            arguments.append("")
        else:
            arguments[-1] += token[0]


def test_each_format_takes_as_many_values_as_it_is_given():
    text = subprocess.check_output(["clang", "--target=x86_64-pc-windows-msvc", "-E", "-P",
                                    ROOT / "causext.c"], text=True)
    formats = []
    for call in re.finditer(r"\btext_(?:format|make)\(", text):
        _, choices, _, count = split_arguments(text, call.end())
        if count.strip().isdigit():
            formats += [(format, int(count))
                        for format in re.findall(rf"(?:{STRING}\s*)+", choices)]
    assert len(formats) > 500
    assert not [(format, count) for format, count in formats
                if sum(code not in "%+" for code in re.findall("%(.)", format)) != count]

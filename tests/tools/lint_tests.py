"""usage: lint_tests.py FILE...

Finds lines of bats tests that cannot fail, or that fail by chance. It reads a statement at a time,
and is no parser of bash. The statuses that subshells drop are caught as the tests run, by helpers.bash.
"""
import re
import sys

QUOTED = r"""\\.|\$'(?:\\.|[^'\\])*'|'[^']*'"""
# These are matched in turn at each place, outside double quotes and inside them.
OUTSIDE = re.compile(rf"""(?P<here>(?<!<)<<-?['"]?(?P<end>\w+)['"]?(?P<rest>[^\n]*)\n.*?\n\s*(?P=end)(?=\n))"""
                     rf"""|(?P<quoted>{QUOTED})|(?P<comment>(?<!\S)#[^\n]*)|.""", re.S)
INSIDE = re.compile(r"\\.|\$\(|.", re.S)


def statements(text):
    """Yields the line number and the code of each statement, with a comment cut down to "#"."""
    nesting, code, start, at = [], "", 0, 0
    while at < len(text):
        inside = nesting[-1:] == ['"']
        match = (INSIDE if inside else OUTSIDE).match(text, at)
        token, at = match[0], match.end()
        if token == '"':
            nesting = nesting[:-1] if inside else [*nesting, '"']
        elif inside:
            if token == "$(":
                nesting.append("(")
                code += token
        elif match["here"] or match["quoted"]:
            code += " " if token == "\\\n" else "Q"
        elif match["comment"]:
            code += "#"
        elif token == "\n":
            if not nesting and code.count("[[") <= code.count("]]") and not re.search(r"(\||&&) *$", code):
                yield text.count("\n", 0, start) + 1, code.strip()
                code, start = "", at
        else:
            if token == "(":
                nesting.append("(")
            elif token == ")" and nesting:
                nesting.pop()
            code += token


def problems(code, following):
    if re.search(r"(?<!\|)\|\s*(head\b|grep( -\w+)* -\w*[qm])", code):
        yield "this reader stops early, so the writer may die of SIGPIPE; use a file or <(...)"
    if re.match(r"for \w+ in \$\((?!\()|done < <\(", code) and "grep" not in code:
        yield "this loop passes if its list is empty; end the list with '| grep .'"
    if re.match(r"sleep ", code) and not code.endswith("#") and following != "done":
        yield "wait for a condition, or say in a comment on this line why the time itself is needed"
    if "/dev/urandom" in code:
        yield "this data differs from run to run; use random_bytes"
    if re.search(r"--(tolerance|threshold) 9\d", code):
        yield "no verdict can fail at this tolerance; use steady_times or the simulation"
    if re.search(r"(?<!&)&$", code) and "$!" not in following:
        yield "nothing waits for this job; keep its $! on the next line"

    # What is left is what errexit sees. A function's last statement is its status.
    count = 1
    while count:
        code, count = re.subn(r"\[\[.*?\]\]|\([^()]*\)|\{ [^{}]*\}[^|{}]*\|(?!\|)", "X", code)
    if re.match(r"(if|elif|while|until) ", code) or code.endswith("&") or following == "}":
        return
    if code.startswith("! ") and "||" not in code:
        yield "errexit ignores '! command'; use 'run !'"
    if "&&" in code.rpartition("||")[2]:
        yield "errexit ignores a failure before '&&'; use ';' or two lines"


def main(*paths):
    found = False
    for path in paths:
        with open(path, encoding="utf-8") as file:
            lines = [line for line in statements(file.read()) if line[1] not in ("", "#")]
        for (number, code), (_, following) in zip(lines, [*lines[1:], (0, "")]):
            for problem in problems(code, following):
                print(f"{path}:{number}: {problem}")
                found = True
    return found


sys.exit(main(*sys.argv[1:]))

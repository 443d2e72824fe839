"""`nybble check` as a command, and the list of operations that it has to cover."""

import re
import subprocess
import sys

from conftest import ROOT

PAGE = ROOT / "docs/operations.md"
# The operations whose cases go by another name.
CHECKED_AS = {
    "operator+": "add",
    "operator-": "subtract",
    "operator*": "multiply",
    "operator/": "divide",
    "contiguous": "copy",
    "rotation": "rope",
    "inverse": "rope",
}


def test_the_page_of_operations_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "tools/generate_operations.py"], text=True)
    assert PAGE.read_text() == generated, "run tools/generate_operations.py > docs/operations.md"


def test_every_operation_has_cases(nybble):
    declared = set(re.findall(r"^(?:Tensor|Recurrent|Rotation) ([^ (]+)\(", PAGE.read_text(), re.MULTILINE))
    assert {"operator+", "gelu_quick", "rwkv7"} <= declared
    assert {CHECKED_AS.get(name, name) for name in declared} - set(nybble("check", "--list").split()) == set()


def test_it_counts_the_chosen_cases(nybble):
    lines = nybble("check", "--device", "cpu", "--op", "diag", "--skip", 2, "-v").splitlines()
    assert [line.split(":")[1] for line in lines[1:-1]] == [f" random {i}" for i in range(2, 6)]
    assert lines[-1] == "4 passed, 0 failed, 0 unsupported"


def test_it_fails_when_nothing_ran(nybble):
    result = nybble.run("check", "--device", "cpu", "--op", "diag", "--skip", 6)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (1, "0 passed, 0 failed, 0 unsupported")
    assert "no cases for 'diagonal'" in nybble.fails("check", "--op", "diagonal")


def test_perf_gives_a_share_of_the_limit(nybble):
    assert re.search(r"^full .* \d+% of bandwidth$", nybble("check", "--device", "cpu", "--perf", "--op", "full"), re.M)

"""The conventions that every command shares."""

import os
import re

import pytest


def test_version_and_help_go_to_standard_output(nybble):
    assert re.fullmatch(r"nybble \d+\.\d+\.\d+\n", nybble("--version"))
    commands = re.findall(r"^  ([a-z]+)  ", nybble("--help"), re.MULTILINE)
    assert "inspect" in commands
    for command in commands:
        assert f"nybble {command} [OPTIONS]" in nybble(command, "--help")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--help"),
        (["inspct"], "'inspct'"),
        (["inspect"], "FILE"),
        (["inspect", "m.gguf", "--jsn"], "--jsn"),
        (["inspect", "m.gguf", "--tensor"], "--tensor"),
        (["inspect", "m.gguf", "--tensor", "t"], "--out"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(nybble, arguments, cause):
    result = nybble.run(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_a_message_stays_on_one_line(nybble):
    assert "a\\nb\\x1b.gguf" in nybble.fails("inspect", "a\nb\x1b.gguf")


def test_a_closed_pipe_ends_the_program_quietly(nybble):
    reader, writer = os.pipe()
    os.close(reader)
    result = nybble.run("--help", stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_a_full_disk_is_an_error(nybble):
    with open("/dev/full", "w") as full:
        assert "No space left" in nybble.fails("--help", stdout=full)

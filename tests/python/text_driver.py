"""Reaches the parts of the text library that the program does not show, through tests/text/driver.cpp."""

import json
import subprocess


def ask(nybble, requests):
    driver = nybble.path.parents[1] / "tests/text_driver"
    done = subprocess.run([driver], input=json.dumps(requests, default=str).encode(), capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def ask_one(nybble, **request):
    (reply,) = ask(nybble, [request])
    assert "error" not in reply, reply["error"]
    return reply

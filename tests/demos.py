"""The demo with --stay."""

import contextlib
import os
import re
import shlex
import signal
import subprocess

from servers import BUILD


@contextlib.contextmanager
def staying(arguments, scratch, last_label):
    """Gives what it has printed up to that label, and ends it with Ctrl-C."""
    command = [BUILD / "tierce-demo", *arguments, "--stay"]
    env = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as demo:
        try:
            output = ""
            while last_label not in output:
                assert (line := demo.stdout.readline()), output
                output += line
            yield output
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 130


def try_line(output, label):
    """Runs the command that the demo has printed after this label."""
    return subprocess.check_output(shlex.split(re.search(f"{label} +(.*)", output)[1]), text=True)

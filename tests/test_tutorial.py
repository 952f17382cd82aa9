"""The tutorial, typed into one bash session, prints what the page says."""

import os
import re
import shlex
import subprocess

from servers import BUILD, ROOT, free_port

PORTS = {port: str(free_port()) for port in ("5499", "6399", "6381", "6382")}
PATIENT = {"redis:\n": "  timeout: 10s\n", "  main:\n": "    load_timeout: 20s\n"}
END_OF_STEP = "-- end of step --\n"


def on_free_ports(path):
    return re.sub("|".join(PORTS), lambda port: PORTS[port[0]], (ROOT / path).read_text())


def edited(config, diff):
    """A diff is one line of the config, and the lines to add after it."""
    place, *added = (line[1:] for line in diff.splitlines(keepends=True))
    assert config.count(place) == 1
    return config.replace(place, place + "".join(added))


def saving(config):
    """With longer timeouts, so that the counts hold on a busy machine."""
    for place, setting in PATIENT.items():
        config = config.replace(place, place + setting)
    return f"echo {shlex.quote(config + 'max_lag: 60s')} >tierce.yaml"


def steps_of(page):
    """Each command, with its output."""
    config = ""
    for kind, block in re.findall(r"```(yaml|diff|console)\n(.*?)```", page, re.S):
        if kind == "console":
            yield from re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M)
        else:
            config = block if kind == "yaml" else edited(config, block)
            yield saving(config), ""


def test_every_command_prints_what_the_page_says(tmp_path):
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/tutorial.sh").write_text(on_free_ports("examples/tutorial.sh"))
    steps = list(steps_of(on_free_ports("docs/tutorial.md")))
    assert len(steps) > 30
    script = "".join(f"{command}\nprintf -- '{END_OF_STEP}'\n" for command, _ in steps)
    done = subprocess.run(
        ["bash", "-c", f"exec 2>&1\n{script}"],
        cwd=tmp_path,
        env={**os.environ, "TIERCE_BUILD": str(BUILD)},
        stdout=subprocess.PIPE,
        text=True,
        timeout=300,
    )
    *outputs, rest = done.stdout.split(END_OF_STEP)
    assert rest == ""
    for (command, written), printed in zip(steps, outputs, strict=True):
        if "a few more or less" in written:  # the key filter draws random numbers
            assert int(printed.split()[1]) < 100, command
        else:
            assert printed == written, command

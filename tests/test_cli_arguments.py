"""What the program says about arguments that it cannot use."""

import pytest
from servers import tierce


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("status -all", "tierce status: unknown option -all"),
        ("get order:7 -json", "tierce get: unknown option -json"),
        ("get --json -x order:7", "tierce get: unknown option -x"),
        ("hot --top 3 --tpo 4", "tierce hot: unknown option --tpo"),
        ("hot --all --top", "tierce hot: --top needs a value"),
        ("get order:7 -c", "tierce get: -c needs a value"),
    ],
)
def test_a_wrong_option_is_named(arguments, message):
    run = tierce(*arguments.split())
    assert (run.returncode, run.stderr.splitlines()[0]) == (2, message)

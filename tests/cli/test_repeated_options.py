import pytest
from typer.main import get_command
from typer.testing import CliRunner

from detector.cli.main import app
from detector.errors import UsageError

SINGLE_VALUED = [
    (name, option.opts)
    for name, command in get_command(app).commands.items()
    for option in command.params
    if option.param_type_name == "option" and not (option.multiple or option.is_flag)
]


def test_every_option_that_takes_one_value_refuses_a_second():
    assert ("report", ["--publisher"]) in SINGLE_VALUED
    for command, names in SINGLE_VALUED:
        # With --help, a command that let the second value pass would still do nothing.
        with pytest.raises(UsageError, match=f"{names[-1]} takes one value"):
            CliRunner().invoke(
                app, [command, names[0], "1", f"{names[-1]}=2", "--help"], catch_exceptions=False
            )

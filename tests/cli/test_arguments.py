from dataclasses import fields

import pytest

from lookonce.cli.arguments import MODES, parse_command
from lookonce.cli.main import main


def test_ways_to_write_options():
    command = parse_command("detect predict --conf 0.5 --save-txt name=007 --iou=0.4 classes=[0, 2] show".split())
    options = MODES[command.mode].options.parse(command.options)
    assert (options.conf, options.save_txt, options.name, options.iou, options.classes, options.show) == (
        0.5,
        True,
        "007",
        0.4,
        (0, 2),
        True,
    )
    assert parse_command(["task=detect", "mode=val"]).mode == "val"


@pytest.mark.parametrize("mode", MODES)
def test_help_lists_every_option(mode, capsys):
    assert main([mode, "--help"]) == 0
    text = capsys.readouterr().out
    assert all(f"\n  {field.name}" in text for field in fields(MODES[mode].options))

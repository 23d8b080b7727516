import os
from pathlib import Path

import pytest

from driver_gaze_ros.core.errors import OutputError
from driver_gaze_ros.core.outputs import staged


def write(target, text, then=None, force=False):
    with staged(target, force=force) as draft:
        draft.write_text(text)
        if then:
            raise then


def test_nothing_is_replaced_without_force(tmp_path):
    write(tmp_path / "a", "mine")
    with pytest.raises(OutputError, match="--force"):
        write(tmp_path / "a", "new")
    assert (tmp_path / "a").read_text() == "mine"


def test_ctrl_c_leaves_the_old_result_and_no_litter(tmp_path):
    write(tmp_path / "a", "mine")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "a", "half", then=KeyboardInterrupt, force=True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "mine"}


def test_forcing_a_folder_keeps_what_else_is_in_it(tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "stale.png").touch()
    (tmp_path / "thesis.tex").touch()
    with staged(tmp_path, force=True) as draft:
        (draft / "maps").mkdir(parents=True)
        (draft / "maps" / "new.png").touch()
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["maps", "new.png", "thesis.tex"]


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(OutputError, match="--force"), staged(tmp_path / "a") as draft:  # noqa: PT012
        draft.write_text("new")
        (tmp_path / "a").write_text("mine")
    assert (tmp_path / "a").read_text() == "mine"


@pytest.mark.parametrize("moves", range(4))
def test_ctrl_c_while_a_folder_is_replaced_puts_the_old_result_back(tmp_path, monkeypatch, moves):
    def write_both(text):
        with staged(tmp_path, force=True) as draft:
            draft.mkdir()
            for name in "ab":
                (draft / name).write_text(text)

    def replace(source, target):
        os.replace(source, target)  # noqa: PTH105
        if next(countdown, None) == 0:
            raise KeyboardInterrupt

    write_both("old")
    countdown = iter(range(moves, -1, -1))
    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(KeyboardInterrupt):
        write_both("new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old", "b": "old"}


def test_what_a_killed_command_left_does_not_take_force(tmp_path):
    (tmp_path / ".partial-1234").mkdir()
    with staged(tmp_path) as draft:
        draft.mkdir()
        (draft / "a").write_text("new")
    assert (tmp_path / "a").read_text() == "new"


def test_a_target_of_the_wrong_kind_is_named_and_kept(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OutputError, match="pipe"):
        write(tmp_path / "pipe", "new", force=True)
    with pytest.raises(OutputError, match="is a folder"):
        write(tmp_path, "new", force=True)
    write(tmp_path / "a", "mine")
    with pytest.raises(OutputError, match="is a file"), staged(tmp_path / "a", force=True) as draft:
        draft.mkdir()
    with pytest.raises(OutputError, match="Cannot write in"):
        write(tmp_path / "a" / "b", "new")
    assert (tmp_path / "a").read_text() == "mine"

import pytest

from driver_gaze_ros.errors import OutputError
from driver_gaze_ros.outputs import staged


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

import os
from pathlib import Path

import pytest

from driver_gaze_ros.core.errors import OutputError
from driver_gaze_ros.core.outputs import staged, staged_results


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


def test_ctrl_c_leaves_the_old_result_and_no_scratch_files(tmp_path):
    write(tmp_path / "a", "mine")
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "a", "half", then=KeyboardInterrupt, force=True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "mine"}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def run(folder, *names, text="ours", command="predict", inputs=()):
    entries = {name.split("/")[0] for name in names}
    with staged_results(folder, command, entries, force=True, inputs=inputs) as draft:
        for name in names:
            put(draft / name, text)


def contents(folder):
    return {str(f.relative_to(folder)): f.read_text() for f in folder.rglob("[!.]*") if f.is_file()}


def test_force_leaves_the_results_of_one_run_and_everything_else(tmp_path):
    put(tmp_path / "thesis.tex")
    run(tmp_path, "dashboard.mp4", command="demo")
    run(tmp_path, "a.csv", "overlay.mp4", "maps/0.png", "maps/1.png")
    run(tmp_path, "a.csv", "overlay.png", text="new")
    kept = {"thesis.tex": "mine", "dashboard.mp4": "ours"}
    assert contents(tmp_path) == kept | {"a.csv": "new", "overlay.png": "new"}
    assert not (tmp_path / "maps").exists()


@pytest.mark.parametrize("ran_before", [False, True])
@pytest.mark.parametrize("name", ["maps/000001.png", "maps/0.png", "maps/eu/town.osm", "a.csv"])
def test_a_users_file_in_the_way_is_refused_before_the_work(tmp_path, name, ran_before):
    if ran_before:
        run(tmp_path, "a.csv", "maps/0.png")
    put(tmp_path / name)
    with pytest.raises(OutputError, match=f"{name} is in the way"):
        staged_results(tmp_path, "predict", ["a.csv", "maps"], force=True).__enter__()
    assert (tmp_path / name).read_text() == "mine"


def test_a_users_folder_that_is_not_in_the_way_stays(tmp_path):
    town = put(tmp_path / "maps" / "town.osm")
    run(tmp_path, "a.csv", inputs=[town])
    run(tmp_path, "a.csv", inputs=[town])
    assert contents(tmp_path) == {"a.csv": "ours", "maps/town.osm": "mine"}


def test_a_link_to_a_folder_is_the_users(tmp_path):
    run(tmp_path / "out", "maps/0.png")
    (tmp_path / "out" / "maps").rename(tmp_path / "kept")
    (tmp_path / "out" / "maps").symlink_to(tmp_path / "kept")
    with pytest.raises(OutputError, match="in the way"):
        run(tmp_path / "out", "maps/0.png")


@pytest.mark.parametrize("source", [".", "maps", "maps/0.png", "overlay.mp4"])
def test_an_earlier_result_that_is_now_an_input_is_kept(tmp_path, source):
    run(tmp_path, "overlay.mp4", "maps/0.png")
    with pytest.raises(OutputError, match="an input"):
        run(tmp_path, "a.csv", inputs=[tmp_path / source])
    assert contents(tmp_path) == {"overlay.mp4": "ours", "maps/0.png": "ours"}


def test_results_may_be_kept_below_an_input_folder(tmp_path):
    for text in ("old", "new"):
        run(tmp_path / "out", "a.csv", text=text, inputs=[tmp_path])
    assert contents(tmp_path) == {"out/a.csv": "new"}


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("source", ["bag", "bag/0.mcap", "bag/metadata.yaml"])
def test_an_input_is_never_replaced(tmp_path, source, link):
    put(tmp_path / "bag" / "0.mcap")
    target = original = put(tmp_path / "bag" / "metadata.yaml")
    if link:
        target = tmp_path / "link"
        link(target, original)
    with pytest.raises(OutputError, match="an input"):
        staged(target, force=True, inputs=[None, tmp_path / source]).__enter__()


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

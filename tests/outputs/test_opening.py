import gzip
import os
from pathlib import Path

import pytest
import zstandard

from detector.errors import DetectorError, UsageError
from detector.outputs.opening import open_outputs


@pytest.fixture
def clicks(tmp_path):
    path = tmp_path / "clicks.csv"
    path.write_text("precious")
    return path


def test_files_appear_only_at_the_end(tmp_path):
    with open_outputs({"--a": tmp_path / "a", "--b": tmp_path / "b.gz", "--c": None}) as files:
        for file in files.values():
            file.write(b"whole")
        assert not (tmp_path / "a").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b.gz"]
    assert (tmp_path / "a").read_bytes() == gzip.decompress((tmp_path / "b.gz").read_bytes()) == b"whole"


def test_a_zst_name_is_compressed(tmp_path):
    with open_outputs({"--a": tmp_path / "a.zst"}) as files:
        files["--a"].write(b"whole")
    with zstandard.open(tmp_path / "a.zst") as file:
        assert file.read() == b"whole"


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), DetectorError)],
)
def test_a_failure_leaves_the_old_file_and_no_draft(clicks, failure, raised):
    with pytest.raises(raised), open_outputs({"--a": clicks, "--b": clicks.with_name("b")}) as files:
        files["--a"].write(b"half")
        raise failure
    assert list(clicks.parent.iterdir()) == [clicks]
    assert clicks.read_text() == "precious"


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_refused_under_any_name(clicks, link):
    link(clicks, alias := clicks.with_name("alias"))
    with pytest.raises(UsageError, match=r"--out .* an input"), open_outputs({"--out": alias}, [clicks]):
        pass


@pytest.mark.parametrize("name", ["new", "-"])
def test_two_outputs_cannot_share_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with (
        pytest.raises(UsageError, match="target of --a"),
        open_outputs({"--a": Path(name), "--b": Path(name)}),
    ):
        pass


@pytest.mark.parametrize(("name", "cause"), [("missing/a", "No such file"), ("", "Is a directory")])
def test_a_place_that_cannot_be_written_is_named_at_once(tmp_path, name, cause):
    with pytest.raises(UsageError, match=f"--a .*{cause}"), open_outputs({"--a": tmp_path / name}):
        pytest.fail("the work began")


def test_replacing_a_file_keeps_its_mode_and_links_to_it(clicks):
    clicks.chmod(0o600)
    (alias := clicks.with_name("alias")).symlink_to(clicks)
    with open_outputs({"--a": alias}) as files:
        files["--a"].write(b"new")
    assert (alias.is_symlink(), clicks.read_text(), clicks.stat().st_mode & 0o777) == (True, "new", 0o600)

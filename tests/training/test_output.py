import os

import pytest

from tokend.errors import InvalidInput
from tokend.training import Trained
from tokend.training.output import replacing

BPE = Trained({"model": {"type": "BPE", "vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]}})


def test_tokenizers_can_share_a_new_folder(tmp_path):
    files = BPE.save(tmp_path / "new/tokenizer.json") + BPE.save(tmp_path / "new/small.json")
    assert sorted((tmp_path / "new").iterdir()) == sorted(files)
    assert [file.name for file in files[1:3] + files[4:]] == [
        "vocab.json",
        "merges.txt",
        "small-vocab.json",
        "small-merges.txt",
    ]
    assert files[2].read_text() == "#version: 0.2\na a\n"


def test_no_file_is_replaced_unless_all_can_be(tmp_path):
    (tmp_path / "tokenizer.json").write_text("old")
    (tmp_path / "merges.txt").mkdir()
    with pytest.raises(InvalidInput, match=r"can't write .*merges\.txt"):
        BPE.save(tmp_path / "tokenizer.json")
    assert (tmp_path / "tokenizer.json").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "file") as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_link_and_the_permissions_survive(tmp_path):
    (tmp_path / "file").touch(0o600)
    (tmp_path / "link").symlink_to("file")
    with replacing(tmp_path / "link") as stream:
        stream.write(b"new")
    assert (tmp_path / "file").read_text() == "new"
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o600


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InvalidInput, match="not a regular file"):
        BPE.save(tmp_path / "pipe")

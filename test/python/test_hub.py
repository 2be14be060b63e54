"""Hub names, against a folder that stands in for the hub."""

import huggingface_hub
import pytest
from huggingface_hub import errors, utils
from zerocc_tools import hub
from zerocc_tools.errors import InputError

FILES = ["config.json", "additional_chat_templates/tool_use.jinja", "model.safetensors", "onnx/config.json"]


@pytest.fixture
def asked(tmp_path, monkeypatch):
    """The names that the hub was asked for. It has `tiny` and `owner/tiny`."""
    names = []

    def download(name, revision, allow_patterns):
        names.append(name)
        if name not in ("tiny", "owner/tiny"):
            raise errors.HFValidationError(name)
        for file in utils.filter_repo_objects(FILES, allow_patterns=allow_patterns):
            (tmp_path / "cache" / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "cache" / file).touch()
        return tmp_path / "cache"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    return names


@pytest.mark.parametrize("name", ["tiny", "owner/tiny"])
def test_a_name_brings_every_template_and_no_weights(asked, name):
    folder = hub.find(name)
    assert {str(file.relative_to(folder)) for file in folder.rglob("*.*")} == set(FILES[:2])
    assert asked == [name]


def test_what_is_on_the_disk_wins_even_if_it_is_a_broken_link(asked, tmp_path):
    (tmp_path / "tiny").symlink_to("unmounted")
    with pytest.raises(InputError, match="tiny: is a link to nothing"):
        hub.find("tiny")

    (tmp_path / "unmounted").mkdir()
    assert hub.find("tiny").samefile("unmounted")
    assert not asked


@pytest.mark.parametrize("path", ["./tiny", "tiny/", "a/b/c", "weights.bin", "saves/Model.PT2"])
def test_a_mistyped_path_is_not_sent_to_the_hub(asked, path):
    with pytest.raises(InputError, match="no such file or folder; check the path"):
        hub.find(path)
    assert not asked


def test_a_word_that_is_neither_names_both_readings(asked):
    with pytest.raises(InputError, match="tini: no such file or folder, and no such model on the hub"):
        hub.find("tini")

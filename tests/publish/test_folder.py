import hashlib
import json
import re
import shutil

import pytest
from released.workspace import furnish

from depthpack.publish import to_folder as folder
from depthpack.release import report
from support.builds import checksums
from support.cli import depthpack

from .samples import (
    DOWNLOADED,
    FIRST,
    contents,
    public_files,
    sign_off,
    without_pages,
    write_release,
)


def test_an_interrupted_copy_leaves_no_half_file_and_resumes(tmp_path, monkeypatch):
    release, www = write_release(tmp_path / "dist"), tmp_path / "www"
    copy, copied = folder.clone_or_copy, []

    def interrupted(source, target):
        if source.name == DOWNLOADED and None not in copied:
            copied.append(None)
            target.write_bytes(b"half")
            raise KeyboardInterrupt
        copied.append(source.name)
        copy(source, target)

    monkeypatch.setattr(folder, "clone_or_copy", interrupted)
    depthpack("publish", release, "--folder", www, expect=130)
    assert contents(www).keys() == set(copied) - {None} and "manifest.json" not in copied
    depthpack("publish", release, "--folder", www)
    assert without_pages(contents(www)) == public_files(release)
    assert len(copied) == len(set(copied)) and copied[-1] == "manifest.json"
    assert not (www / FIRST).samefile(release / "archives" / FIRST)


def test_files_of_others_stay(tmp_path):
    release, www = write_release(tmp_path / "dist"), tmp_path / "www"
    www.mkdir()
    for name in ("index.html", "report.html"):
        (www / name).write_text("mine")
    assert "report.html" in depthpack("publish", release, "--folder", www, expect=1).err
    assert contents(www) == {"index.html": b"mine", "report.html": b"mine"}
    (www / "report.html").unlink()
    depthpack("publish", release, "--folder", www)
    assert without_pages(contents(www)) == public_files(release) | {"index.html": b"mine"}


def test_each_version_needs_its_own_folder(tmp_path):
    depthpack("publish", write_release(tmp_path / "old"), "--folder", tmp_path / "www")
    newer = write_release(tmp_path / "new", version="1.1.0")
    outcome = depthpack("publish", newer, "--folder", tmp_path / "www", expect=1)
    assert "holds version 1.0.0" in outcome.err and "{version}" in outcome.err


@pytest.mark.parametrize(
    ("first", "second"), [("{version}", "."), (".", "{version}"), ("{version}", "v{version}")]
)
def test_another_pattern_neither_hides_a_break_nor_empties_the_index(tmp_path, first, second):
    www = tmp_path / "www"
    depthpack("publish", write_release(tmp_path / "old"), "--folder", www / first)
    fewer = write_release(tmp_path / "fewer", version="1.0.1", precisions=("fp16",))
    assert "--allow-break" in depthpack("publish", fewer, "--folder", www / second, expect=1).err
    depthpack("publish", fewer, "--folder", www / second, "--allow-break")
    depthpack("withdraw", "1.0.0", "--reason", "Old", "--folder", www / first)
    listed = json.loads((www / "versions.json").read_text())["versions"]
    assert [(entry["location"], bool(entry["withdrawn"])) for entry in listed] == [
        (second.format(version="1.0.1"), False),
        (first.format(version="1.0.0"), True),
    ]


def test_another_pattern_neither_reuses_a_version_nor_undoes_its_withdrawal(tmp_path):
    first, www = write_release(tmp_path / "first"), tmp_path / "www"
    depthpack("publish", first, "--folder", www / "{version}")
    retrained = write_release(tmp_path / "retrained", weights=b"retrained")
    elsewhere = ["--folder", www / "v{version}"]
    assert "other bytes" in depthpack("publish", retrained, *elsewhere, expect=1).err
    depthpack("publish", first, *elsewhere, "--dry-run")
    depthpack("withdraw", "1.0.0", "--reason", "Bad", "--folder", www / "{version}")
    assert "is withdrawn" in depthpack("publish", first, *elsewhere, expect=1).err


def test_another_packages_index_stays(tmp_path):
    www = tmp_path / "www"
    depthpack("publish", write_release(tmp_path / "a"), "--folder", www / "a-{version}")
    before = contents(www)
    other = write_release(tmp_path / "b", name="Other", version="1.0.1")
    assert "another package" in depthpack("publish", other, "--folder", www / "b-{version}").err
    assert before.items() < contents(www).items()


def test_a_release_by_the_first_version_shows_no_private_picture(server, tmp_path):
    release, www = furnish(tmp_path) / "release", tmp_path / "www"
    outcome = depthpack("publish", release, "--folder", www, "--json")
    (warning,) = outcome.json()["warnings"]
    assert "photo.png" in warning and "depthpack merge" in warning and warning in outcome.err
    sent, files = outcome.json()["destinations"]["folder"], without_pages(contents(www))
    assert set(sent["files"]) == files.keys() and sent["bytes"] == sum(map(len, files.values()))
    assert sent["pages"] == ["RELEASE.md", "VERSIONS.md", "versions.json"]
    assert b"base64,/9j/" in (release / "report.html").read_bytes()
    assert not any(b"base64," in content for content in files.values())
    assert [name for name, data in contents(www).items() if b"photo.png" in data] == [
        "manifest.json"
    ]
    assert len(checksums(www).splitlines()) == len(files) - 2
    assert "has every file" in depthpack("publish", release, "--folder", www).out
    said = depthpack("verify", f"{server.url}/www", "--files-only").err
    assert "checked against SHA256SUMS alone" in said and "still names your own photos" in said

    for other in (files["report.html"][:-1], (release / "report.html").read_bytes()):
        (www / "report.html").write_bytes(other)
        assert "report.html has changed" in depthpack("verify", www, "--files-only", expect=1).err


def test_only_a_first_version_may_have_another_report_than_its_manifest_lists(tmp_path):
    depthpack("publish", write_release(tmp_path / "dist"), "--folder", www := tmp_path / "www")
    (www / "report.html").write_bytes(b"")
    line = f"{hashlib.sha256().hexdigest()}  report.html"
    sums = www / "SHA256SUMS"
    sums.write_text(re.sub(r"\w+  report.html", line, sums.read_text()))
    assert "report.html has 0 bytes" in depthpack("verify", www, "--files-only", expect=1).err


def test_thumbnails_that_are_already_there_can_be_taken_down(tmp_path):
    release, www = furnish(tmp_path) / "release", tmp_path / "download"
    flags = ["publish", release, "--folder", www]
    assert "already has the names and thumbnails" in depthpack(*flags).err
    (www / "report.html").unlink()
    assert "SHA256SUMS there" in depthpack(*flags, expect=1).err
    (www / "SHA256SUMS").unlink()
    depthpack(*flags)
    assert checksums(www) and b"base64," not in (www / "report.html").read_bytes()


def test_a_merge_makes_a_release_by_the_first_version_wholly_private(tmp_path):
    release, new, www = furnish(tmp_path) / "release", tmp_path / "new", tmp_path / "www"
    depthpack("merge", release, "--out", new)
    assert not depthpack("publish", new, "--folder", www, "--json").json()["warnings"]
    files = contents(www)
    assert not any(b"photo.png" in data or b"base64,/9j/" in data for data in files.values())
    models = [*release.glob("archives/*.ml*.zip")]
    assert models and all(files[path.name] == path.read_bytes() for path in models)
    assert checksums(www)


def test_a_later_depthpack_can_add_the_sign_off_of_a_private_release(tmp_path, monkeypatch):
    private = {"variant": {"calibration": ("nursery.jpg",)}, "signed": False}
    release, www = write_release(tmp_path / "dist", **private), tmp_path / "www"
    depthpack("publish", release, "--folder", www, "--without-mac")
    other = write_release(tmp_path / "other", **private, author="Somebody else")
    sign_off(release)
    monkeypatch.setattr(report, "render_report", lambda *_: b"A later design")
    assert "keeps its earlier report.html" in depthpack("publish", release, "--folder", www).err
    assert (www / "evidence.json").exists() and checksums(www)
    error = depthpack("publish", other, "--folder", www, "--without-mac", expect=1).err
    assert "other bytes" in error


def test_deleting_a_build_that_was_copied_by_hand(tmp_path):
    release, www = furnish(tmp_path) / "release", tmp_path / "www"
    shutil.copytree(release, www / "1.2.0")
    (www / "1.2.0/archives/mine.txt").write_text("mine")
    flags = ["withdraw", "1.2.0", "--reason", "Bad", "--delete", "--folder", www / "{version}"]
    depthpack(*flags)
    kept = {"manifest.json", "SHA256SUMS", "evidence.json", "withdrawn.json", "RELEASE.md"}
    assert contents(www / "1.2.0").keys() == kept | {"archives/mine.txt"}
    assert {path.name for path in (www / "1.2.0").iterdir()} == kept | {"archives"}

    before = contents(release)
    (www / "1.2.0/models").symlink_to(release / "models")
    assert "models is a link" in depthpack(*flags).err and contents(release) == before

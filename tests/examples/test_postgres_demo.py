"""The demo of `deploy/quickstart.sh postgres`, on the build that the tests use."""

import contextlib
import os
import re
import secrets
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from support.lab import BUILD, ROOT, until

ODD_NAMES = [
    *(b"plain", b"-n", b" two  spaces ", b"new\nline\n", b"\n\\.\n", b"tab\t", b"back\\slash\\c", b"100%41%s", b"*"),
    *(b'quote"', b"'); DROP TABLE files; --", b"$(touch ran)`touch ran`", b"\x1b[31m", "é😀".encode(), b"\xff\xfe"),
]
NOBODY = 65534


class Demo:
    def __init__(self, lab, *arguments, root=ROOT, build=BUILD, environment=(), **options):
        # Every process that it starts inherits this.
        self.mark = secrets.token_hex()
        environment = {**os.environ, "BUILD_DIR": str(build), "DEMO_TEST_MARK": self.mark, **dict(environment)}
        self.process = lab.spawn(root / "deploy/postgres-demo.sh", *arguments, env=environment, **options)
        # The lab's SIGKILL would give it no chance to clean up.
        lab.callback(self.process.stop)

    def wait_for_stdout(self, text):
        until(lambda: text in self.process.stdout() or not self.process.running(), 300)
        assert text in self.process.stdout(), self.process.stderr()

    def living_processes(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                # PostgreSQL overwrites its environment with its title, but it works in the demo's folder.
                in_folder = (process / "cwd").readlink().is_relative_to(self.folder())
                if in_folder or self.mark.encode() in (process / "environ").read_bytes():
                    found.append((process / "cmdline").read_bytes())
        return found

    def folder(self):
        return Path(re.search(r"/tmp/jobstream-demo\.\w+", self.process.stdout())[0])

    def assert_it_ends_cleanly_with(self, status):
        assert self.process.wait(300) == status, self.process.stdout() + self.process.stderr()
        assert self.living_processes() == []
        assert not self.folder().exists()


@pytest.fixture
def files(tmp_path):
    folder = tmp_path / "-a 'folder'"
    folder.mkdir()
    for name in ODD_NAMES:
        (folder / os.fsdecode(name)).write_bytes(name)
    return folder


def with_sha256sum_that_first_runs(script, tmp_path):
    shim = tmp_path / "bin/sha256sum"
    shim.parent.mkdir()
    shim.write_text(f'#!/bin/sh\n{script}\nexec {shutil.which("sha256sum")} "$@"\n')
    shim.chmod(0o755)
    return {"PATH": f"{shim.parent}:{os.environ['PATH']}"}


def test_it_checksums_postgresqls_own_files_as_an_ordinary_user(lab):
    options = {}
    if os.geteuid() == 0:
        # The other user may be unable to reach the clone.
        copy = Path(lab.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        copy.chmod(0o755)
        shutil.copytree(ROOT / "deploy", copy / "deploy")
        for program in ("jobstream", "jobstream-postgres"):
            shutil.copy(BUILD / program, copy)
        options = {"root": copy, "build": copy, "cwd": copy, "user": NOBODY, "group": NOBODY, "extra_groups": []}
    demo = Demo(lab, **options)
    demo.assert_it_ends_cleanly_with(0)
    count = sum(path.is_file() and not path.is_symlink() for path in Path("/usr/share/postgresql").rglob("*"))
    assert f"Checked: all {count} rows" in demo.process.stdout()
    assert demo.process.stderr() == ""


def test_odd_names_stay_text_and_the_users_settings_are_ignored(lab, files):
    settings = {"PGOPTIONS": "--no-such-setting=1", "JOBSTREAM_POSTGRES_DATABASE": "?", "JOBSTREAM_JOB_MEMORY": "?"}
    demo = Demo(lab, files.name, cwd=files.parent, environment=settings)
    demo.assert_it_ends_cleanly_with(0)
    assert f"Checked: all {len(ODD_NAMES)} rows" in demo.process.stdout()
    assert re.fullmatch(r"[ -~\n]*", demo.process.stdout())
    assert list(files.parent.rglob("ran")) == []


def test_it_fails_for_a_wrong_checksum(lab, files, tmp_path):
    script = '[ "$JOBSTREAM_KEY" != 2 ] || exec echo bad'
    demo = Demo(lab, files, environment=with_sha256sum_that_first_runs(script, tmp_path))
    demo.assert_it_ends_cleanly_with(1)
    assert "> completed bad " in demo.process.stderr()


def test_it_fails_for_a_job_that_starts_twice(lab, files, tmp_path):
    script = '[ "$JOBSTREAM_KEY" != 2 ] || ! mkdir "$0.failed" || exit 1'
    demo = Demo(lab, files, environment=with_sha256sum_that_first_runs(script, tmp_path))
    demo.assert_it_ends_cleanly_with(1)
    assert demo.process.stderr().endswith("these are their IDs (< expected, > found):\n> 2\n")


@pytest.mark.parametrize(("moment", "number"), [("Starting", signal.SIGTERM), ("Killing", signal.SIGINT)])
def test_a_signal_leaves_nothing_behind(lab, files, tmp_path, moment, number):
    # The last job never ends, so the demo cannot finish before the signal comes.
    script = f'[ "$JOBSTREAM_KEY" != {len(ODD_NAMES)} ] || sleep infinity'
    # A shell cannot trap a signal that its parent ignored, as that of a test run in the background does.
    options = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    demo = Demo(lab, files, environment=with_sha256sum_that_first_runs(script, tmp_path), **options)
    demo.wait_for_stdout(moment)
    assert until(demo.living_processes)
    os.killpg(demo.process.popen.pid, number)
    demo.assert_it_ends_cleanly_with(128 + number)


def test_it_refuses_a_folder_without_files(lab, tmp_path):
    (tmp_path / "empty").mkdir()
    process = Demo(lab, tmp_path / "empty").process
    assert process.wait() == 1
    assert "has no file that you can read" in process.stderr()


@pytest.mark.parametrize("arguments", [["mysql"], [""], ["postgres", "no-such-folder"], ["postgres", ".", "."]])
def test_the_quickstart_refuses_wrong_arguments_before_it_installs_anything(lab, tmp_path, arguments):
    # A copy on its own, which could not reconfigure the tests' build if it went on.
    (tmp_path / "deploy").mkdir()
    process = lab.spawn(shutil.copy(ROOT / "deploy/quickstart.sh", tmp_path / "deploy"), *arguments, cwd=tmp_path)
    assert process.wait() == 2
    assert process.stderr().endswith("usage: deploy/quickstart.sh [postgres [FOLDER]]\n")

"""Builds both images with buildah and runs the example from them. Slow, and needs root:

python3 -m pytest -s tests/deploy/check_image.py
"""

import json
import os
import subprocess
from operator import itemgetter
from pathlib import Path

import pytest
from deploy.example import Example
from deploy.manifests import render
from deploy.pods import Image
from support.lab import ROOT

# Kept between runs, so that the base and the compiler's layer are made once.
STORE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "jobstream/image-store"
NAMES = ["jobstream", "jobstream-shell"]


def buildah(*arguments):
    store = [f"--root={STORE}/images", f"--runroot={STORE}/run", "--storage-driver=vfs"]
    return subprocess.check_output(["buildah", *store, *arguments], text=True).strip()


def config_of(name):
    return json.loads(buildah("inspect", "--type=image", f"localhost/{name}"))["OCIv1"]["config"]


@pytest.fixture(scope="module")
def built():
    subprocess.run([ROOT / "deploy/image/build-without-registry.sh", STORE], check=True)


@pytest.fixture
def containers(built):
    made = {name: buildah("from", "--pull-never", f"localhost/{name}") for name in NAMES}
    yield made
    buildah("rm", *made.values())


def test_the_sidecar_image_is_small_and_has_one_program(containers):
    root = Path(buildah("mount", containers["jobstream"]))
    files = [path for path in root.rglob("*") if path.is_file()]
    size_mib = sum(path.stat().st_size for path in files) / 2**20
    print(f"\nthe sidecar image holds {size_mib:.1f} MiB in {len(files)} files")
    assert size_mib < 20
    assert [path.name for path in files if path.parent.name in ("bin", "sbin")] == ["jobstream"]


@pytest.mark.parametrize("name", NAMES)
def test_the_image_runs_as_a_numeric_user_other_than_root(containers, name):
    assert int(config_of(name)["User"].partition(":")[0]) != 0
    assert buildah("run", "--isolation=chroot", containers[name], "jobstream", "--version").startswith("jobstream ")


def test_only_the_image_for_workers_has_libcurl(containers):
    roots = {name: Path(buildah("mount", container)) for name, container in containers.items()}
    assert [name for name, root in roots.items() if list(root.glob("usr/lib/*/libcurl.so.4"))] == ["jobstream-shell"]
    assert (roots["jobstream-shell"] / "etc/ssl/certs/ca-certificates.crt").is_file()


def test_the_example_runs_from_the_images_with_read_only_roots(containers, lab):
    images = {
        name: Image(Path(buildah("mount", container)), *itemgetter("Entrypoint", "Env", "User")(config_of(name)))
        for name, container in containers.items()
    }
    example = Example(lab, render("example-keys"), images)
    example.settle("the start")
    example.roll_brokers()
    assert example.settle("a rolling restart of brokers") == 0

"""Builds the images with buildah and runs the example from them. Slow, and needs root:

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
from deploy.pods import ENTRYPOINTS, Image
from support.lab import ROOT

# Kept between runs, so that the base and the compiler's layer are made once.
STORE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "jobstream/image-store"
NAMES = list(ENTRYPOINTS)
# The program in each image that has no shell, and the most that the image may hold.
MAX_MIB = {"jobstream": 20, "jobstream-postgres": 30}


def buildah(*arguments):
    store = [f"--root={STORE}/images", f"--runroot={STORE}/run", "--storage-driver=vfs"]
    return subprocess.check_output(["buildah", *store, *arguments], text=True).strip()


def config_of(name):
    return json.loads(buildah("inspect", "--type=image", f"localhost/{name}"))["OCIv1"]["config"]


@pytest.fixture(scope="module")
def built():
    subprocess.run([ROOT / "deploy/image/build-without-registry.sh", STORE], check=True)


@pytest.fixture(scope="module")
def containers(built):
    made = {name: buildah("from", "--pull-never", f"localhost/{name}") for name in NAMES}
    yield made
    buildah("rm", *made.values())


def images_with(containers, pattern):
    return [name for name, container in containers.items() if list(Path(buildah("mount", container)).glob(pattern))]


@pytest.mark.parametrize("name", MAX_MIB)
def test_the_image_is_small_and_has_one_program(containers, name):
    root = Path(buildah("mount", containers[name]))
    files = [path for path in root.rglob("*") if path.is_file()]
    size_mib = sum(path.stat().st_size for path in files) / 2**20
    print(f"\nthe image {name} holds {size_mib:.1f} MiB in {len(files)} files")
    assert size_mib < MAX_MIB[name]
    assert [path.name for path in files if path.parent.name in ("bin", "sbin")] == [name]


@pytest.mark.parametrize("name", NAMES)
def test_the_image_runs_as_a_numeric_user_other_than_root(containers, name):
    config = config_of(name)
    assert int(config["User"].partition(":")[0]) != 0
    assert config.get("Entrypoint", []) == ENTRYPOINTS[name]
    (program,) = ENTRYPOINTS[name] or ["psql"]
    assert buildah("run", "--isolation=chroot", containers[name], program, "--version").startswith(f"{program} ")


def test_each_image_has_only_its_own_libraries(containers):
    assert images_with(containers, "usr/lib/*/libcurl.so.4") == ["jobstream-shell"]
    assert images_with(containers, "lib/*/libpq.so.5") == ["jobstream-postgres", "jobstream-example-database"]
    assert images_with(containers, "var/lib/dpkg/status.d/libpq5") == ["jobstream-postgres"]
    assert images_with(containers, "etc/ssl/certs/ca-certificates.crt") == ["jobstream-shell", "jobstream-postgres"]


def test_the_example_runs_from_the_images_with_read_only_roots(containers, lab):
    images = {
        name: Image(Path(buildah("mount", container)), ENTRYPOINTS[name], *itemgetter("Env", "User")(config_of(name)))
        for name, container in containers.items()
    }
    example = Example(lab, render("example-keys"), images)
    example.settle("the start")
    example.roll_brokers()
    assert example.settle("a rolling restart of brokers") == 0

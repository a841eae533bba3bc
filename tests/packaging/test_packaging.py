import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.installed import environment_for
from support.lab import BUILD, ROOT
from support.postgres import Postgres
from support.squares import assert_it_squares

pytestmark = pytest.mark.heavy

SERVER_DEPENDENCY = re.compile(r"absl|cli11|curl|fmt|libevent|libpq|postgres|prometheus|hiredis", re.I)
PUBLIC_HEADERS = {path.name for path in ROOT.glob("*/include/jobstream/*.hpp")}


def run(*arguments, **options):
    words = [str(word) for word in arguments]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after the install, so that a path baked into the package fails."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "before")
    return (folder / "before").rename(folder / "after")


def build_consumer(folder, *options):
    """Without a build type, and so unoptimised. Returns the build folder."""
    source, build = folder / "consumer", folder / "consumer-build"
    shutil.copytree(Path(__file__).parent / "consumer", source)
    for name in ["first_worker.cpp", "first_broker.cpp"]:
        shutil.copy(ROOT / "docs/examples" / name, source)
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, *options)
    run("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)))
    return build


def cache_of(build):
    """Every look for a package leaves an entry here, found or not."""
    return dict(re.findall(r"^([\w.-]+):\w+=(.*)$", (build / "CMakeCache.txt").read_text(), re.M))


def assert_it_runs_jobs_without_server_dependencies(lab, build):
    assert [name for name in cache_of(build) if SERVER_DEPENDENCY.search(name)] == []
    assert not SERVER_DEPENDENCY.search(" ".join(re.findall(r"NEEDED.*", run("readelf", "-d", build / "first_worker"))))
    sidecar = lab.sidecar()
    lab.spawn(build / "first_worker", sidecar.endpoint)
    broker = lab.spawn(build / "first_broker", sidecar.endpoint)
    assert broker.wait() == 0
    squares = sorted((event["key"], event["variables"]["square"]) for event in broker.json_lines())
    assert squares == [(n, n * n) for n in range(1, 11)]


def test_find_package(lab, prefix):
    build = build_consumer(lab.folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    cache = cache_of(build)
    assert Path(cache["jobstream_DIR"]).is_relative_to(prefix)
    assert [name for name in cache if re.search("boost|rapidjson|utfcpp|msgpack|cppzmq", name, re.I)] == []
    assert str(ROOT) + "/" not in "".join(path.read_text() for path in prefix.rglob("*.cmake"))
    assert_it_runs_jobs_without_server_dependencies(lab, build)


def test_fetch_content(lab):
    # A repository of its own, so that uncommitted changes count and the checkout need not be one.
    origin = lab.folder / "origin"
    for name in ["bus", "codec", "deploy", "sidecar"]:
        shutil.copytree(ROOT / name, origin / name)
    shutil.copy(ROOT / "CMakeLists.txt", origin)
    run("git", "init", "--initial-branch=main", cwd=origin)
    run("git", "add", ".", cwd=origin)
    run("git", "-c", "user.name=jobstream", "-c", "user.email=", "commit", "--message=Snapshot", cwd=origin)

    build = build_consumer(lab.folder, f"-DJOBSTREAM_GIT_URL={origin.as_uri()}")
    assert cache_of(build)["CMAKE_BUILD_TYPE"] == ""
    assert_it_runs_jobs_without_server_dependencies(lab, build)


def test_a_c_program_builds_with_pkg_config(lab, prefix):
    environment = environment_for(prefix)
    flags = run("pkg-config", "--cflags", "--libs", "jobstream", "msgpack", env=environment).split()
    run("cc", "-std=c99", "-o", lab.folder / "worker", ROOT / "docs/examples/square_worker.c", *flags)
    sidecar = lab.sidecar()
    lab.spawn(lab.folder / "worker", sidecar.endpoint, env=environment)
    assert_it_squares(lab, sidecar)


def test_the_shared_library_exports_what_its_header_declares_and_nothing_else(prefix):
    [library] = prefix.rglob("libjobstream.so")
    symbols = run("nm", "--dynamic", "--defined-only", "--without-symbol-versions", library)
    exported = {name for _, kind, name in map(str.split, symbols.splitlines()) if kind != "A"}
    declared = set(re.findall(r"^(?!static)\w.* (jobstream_\w+)\(", (prefix / "include/jobstream.h").read_text(), re.M))
    assert "jobstream_gateway_poll" in declared
    assert exported == declared
    assert not SERVER_DEPENDENCY.search(" ".join(re.findall(r"NEEDED.*", run("readelf", "-d", library))))


def test_building_the_sidecar_builds_every_library_and_program_that_is_installed(prefix):
    installed = {path.name for path in prefix.rglob("libjobstream*")}
    installed |= {f"-o {path.name} " for path in prefix.glob("bin/*")}
    commands = run("ninja", "-C", BUILD, "-t", "commands", "jobstream")
    assert {"libjobstream.so.0", "-o jobstream-postgres "} <= installed
    assert [name for name in installed if name not in commands] == []


def test_the_installed_demo_works_outside_the_checkout(lab, prefix):
    demo = lab.spawn("jobstream", "demo", cwd=lab.folder, env={"PATH": f"{prefix}/bin:/usr/bin:/bin"})
    assert demo.wait() == 0, demo.stderr()
    assert re.search(r"Total: (\d+) jobs, \1 results, \1 correct, \d+ moved, 0 lost", demo.stdout())


def test_only_the_activator_loads_libpq(prefix):
    assert [path.name for path in prefix.glob("bin/*") if "libpq" in run("ldd", path)] == ["jobstream-postgres"]


def test_the_installed_activator_carries_its_schema(lab, prefix):
    database = lab.enter_context(Postgres()).create_database()
    run(prefix / "bin/jobstream-postgres", "migrate", "--database", database.url, cwd=lab.folder)
    database.value("SELECT jobstream.enqueue('square')")
    assert database.count("pending") == 1


def test_the_shells_find_the_installed_completion(prefix):
    script = prefix / "share/bash-completion/completions/jobstream"
    assert "-F _jobstream" in run("bash", "-c", 'source "$0" && complete -p jobstream', script)
    look_up = "fpath+=($0); autoload compinit; compinit -u -D; print $_comps[jobstream]"
    assert run("zsh", "-fc", look_up, prefix / "share/zsh/site-functions") == "_jobstream\n"


def providers_of(names):
    """The installed packages behind these names, some of which are virtual."""
    table = run("dpkg-query", "--show", "--showformat=${binary:Package} ${Package} ${Provides}\n")
    rows = [line.replace(",", " ").split() for line in table.splitlines()]
    return [package for package, *aliases in rows if names.intersection(aliases)]


def test_deb(tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    [package] = tmp_path.glob("jobstream_*.deb")
    root = tmp_path / "root"
    run("dpkg-deb", "--extract", package, root)
    programs = {"usr/bin/jobstream", "usr/bin/jobstream-postgres"}

    files = {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}
    headers = {f"usr/include/jobstream/{name}" for name in PUBLIC_HEADERS} | {"usr/include/jobstream.h"}
    library = r"usr/lib/.*(libjobstream_\w+\.a|libjobstream\.so[.\d]*|/jobstream/.*\.cmake|pkgconfig/jobstream\.pc)"
    libraries = {name for name in files if re.fullmatch(library, name)}
    completions = {"usr/share/bash-completion/completions/jobstream", "usr/share/zsh/vendor-completions/_jobstream"}
    assert files == programs | completions | headers | libraries
    expected = {"libjobstream_client.a", "jobstreamConfig.cmake", "libjobstream.so.0", "jobstream.pc"}
    assert expected <= {Path(name).name for name in libraries}
    for program in programs:
        assert run("dpkg-deb", "--field", package, "Version").strip() in run(root / program, "--version").split()

    depends = {item.split()[0] for item in run("dpkg-deb", "--field", package, "Depends").split(",")}
    needed = re.findall(r"NEEDED.*\[(.+)\]", run("readelf", "-d", *(root / program for program in programs)))
    provided = {Path(line).name for line in run("dpkg-query", "--listfiles", *providers_of(depends)).splitlines()}
    assert {"libzmq5", "libcurl4", "libpq5"} <= depends
    assert [library for library in needed if "curl" in library] == []
    assert [library for library in needed if library not in provided] == []
    assert [name for name in depends if name.endswith("-dev")] == []

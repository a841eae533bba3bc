"""The package's declarations agree with jobstream.h, as a C compiler reads it."""

import ctypes
import re
import struct
import subprocess

import jobstream
import pytest
from jobstream import _native
from support.lab import ROOT

STRUCTURES = {
    "jobstream" + re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name): value
    for name, value in vars(_native).items()
    if isinstance(value, type) and issubclass(value, ctypes.Structure)
}


def compile_claims(claims):
    source = "#include <jobstream.h>\n" + "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims)
    command = ["cc", "-std=c11", "-fsyntax-only", "-I", ROOT / "bus/include", "-x", "c", "-"]
    return subprocess.run(command, input=source, text=True, capture_output=True)


def test_structures_and_constants_are_the_headers():
    claims = [
        f"JOBSTREAM_{name} == {value}" for name, value in vars(_native).items() if name.isupper() and type(value) is int
    ]
    for name, structure in STRUCTURES.items():
        claims.append(f"sizeof({name}) == {ctypes.sizeof(structure)}")
        for field, _ in structure._fields_:
            place = getattr(structure, field)
            claims += [f"offsetof({name}, {field}) == {place.offset}", f"sizeof((({name}*)0)->{field}) == {place.size}"]
    assert {"JOBSTREAM_JOB == 16", "offsetof(jobstream_offer, key) == 8"} <= set(claims)
    compiled = compile_claims(claims)
    assert compiled.returncode == 0, compiled.stderr
    assert compile_claims(["sizeof(jobstream_key) == 1"]).returncode != 0


def leaves(structure, start=0):
    for field, ctype in structure._fields_:
        place = getattr(structure, field)
        if issubclass(ctype, ctypes.Structure):
            yield from leaves(ctype, start + place.offset)
        else:
            yield start + place.offset + place.size


@pytest.mark.parametrize("structure", [_native.GatewayEvent, _native.BrokerEvent, _native.Report])
def test_a_flat_layout_is_its_structures(structure):
    layout = _native.layout(structure)
    assert layout.size == ctypes.sizeof(structure)
    assert [struct.calcsize(layout.format[: n + 1]) for n in range(len(layout.format))] == list(leaves(structure))


def test_the_version_is_the_projects():
    assert f"project(jobstream VERSION {jobstream.__version__} " in (ROOT / "CMakeLists.txt").read_text()

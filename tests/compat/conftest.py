import pytest
from compat.versions import RELEASES, Mix


@pytest.fixture(scope="session", params=RELEASES, ids=lambda release: release.name)
def release(request):
    if not request.param.program.exists():
        pytest.fail(f"{request.param.program} is missing; run: tests/compat/releases.sh build", pytrace=False)
    return request.param


@pytest.fixture
def mix(request, lab, release):
    return Mix(lab, release, request.param)

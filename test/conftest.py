"""Fixtures for every test: devices, robot files, and a private ROS graph."""

import os
from importlib.metadata import distribution
from pathlib import Path

import pytest

# Shared memory only: no test, and no process that it starts, opens a network socket.
os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "SHM"
os.environ["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"


def pytest_addoption(parser):
    parser.addoption(
        "--audit-cache",
        action="store_true",
        help="trace every kernel that comes from the cache, and fail if its code would differ",
    )


@pytest.fixture(scope="session", autouse=True)
def audited_cache(request):
    if not request.config.getoption("audit_cache"):
        return
    from glass_kernels.jit.run import cpu, machine_code
    from glass_kernels.jit.run.kernel import Kernel

    def audited(kernel, request_code=Kernel._request_code):
        code, flags = request_code(kernel), cpu.target_flags(kernel.lanes)
        _, fresh = machine_code.request(kernel.source(), kernel.words, flags, None)
        assert not code.done() or fresh.result() is code.result(), f"{kernel._trace} is stale"
        return code

    Kernel._request_code = audited


def pytest_generate_tests(metafunc):
    """A test that takes `device` runs on "cpu", and on "cuda" where there is one."""
    if "device" in metafunc.fixturenames:
        import warp as wp

        devices = ["cpu", "cuda"] if wp.is_cuda_available() else ["cpu"]
        metafunc.parametrize("device", devices, indirect=True, scope="session")


def pytest_itemcollected(item):
    """`-k cuda` selects every test that needs a GPU, whatever its name."""
    if "cuda" in item.fixturenames:
        item.extra_keyword_matches.add("cuda")


@pytest.fixture(scope="session")
def device(request):
    return request.param


@pytest.fixture(scope="session")
def cuda():
    """The first GPU, for a test that means nothing on the CPU."""
    import warp as wp

    if not wp.is_cuda_available():
        pytest.skip("needs a CUDA device")
    return wp.get_device("cuda:0")


@pytest.fixture(scope="session")
def shared_robots():
    """The folder of makers' robot files, with urdf/ and mjcf/ in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "robots"
    if not folder.is_dir():
        pytest.skip("needs makers' robot files in ../shared/robots")
    return folder


@pytest.fixture(scope="session")
def example_robots():
    """The robots/ folder of example-robot-data. Its `package://` root is `parents[1]`."""
    wheel = distribution("example-robot-data")
    return Path(wheel.locate_file("cmeel.prefix/share/example-robot-data/robots"))


def _ros():
    from evaluation.rigs.ros_support import Ros

    with Ros() as graph:
        yield graph


ros = pytest.fixture(_ros, name="ros")
ros_module = pytest.fixture(_ros, name="ros_module", scope="module")

import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def device_listing():
    command = [sys.executable, "-m", "opgauge", "devices"]
    return subprocess.run(command, capture_output=True, text=True).stdout


@pytest.fixture(scope="session", params=["OpenGL", "Vulkan"] if sys.platform == "linux" else ["0"])
def adapter(request, device_listing, missing):
    if request.param not in device_listing:
        missing(f"there is no {request.param} adapter")
    return request.param

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Test processes share the cores, and the models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import toolkit  # noqa: F401  (tunes the CPU before a test module imports Paddle)

settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the shared test material is not beside the checkout")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["REELKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))

import os

# Test workers share one accelerator.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import hypothesis
import jax
import pytest

import jaxpack

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_default_matmul_precision", "highest")

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--huge", action="store_true", help="run the tests that need 8 GB of memory")


def pytest_configure(config):
    if os.environ.get("JAXPACK_REQUIRE_NATIVE") == "1" and not jaxpack.native_available():
        raise pytest.UsageError("JAXPACK_REQUIRE_NATIVE is set, but the kernel is missing")

"""The kernels in a program of their own. JAXPACK_DRIVER is the command that runs it."""

import os
import random
import shlex
import subprocess

import numpy as np
import pytest

from jaxpack.lowering import plan
from tests.lowering.kernel_cases import (
    PERMUTING,
    PLAIN,
    STREAMING,
    cases,
    layout_of,
    operands,
    small_arrays_stream,
)

pytestmark = pytest.mark.skipif("JAXPACK_DRIVER" not in os.environ, reason="run by .ci/kernels")

CPUS = (PLAIN, PERMUTING, STREAMING)


@pytest.fixture(autouse=True, scope="module")
def _streams():
    with small_arrays_stream():
        yield


def records(seed, count, most_bytes=1 << 30):
    for spec, dtype in cases(seed, count):
        x, value, y = operands(spec, dtype)
        for packs, operand, result in ((True, x, y), (False, y, x)):
            if y.nbytes <= most_bytes:
                layout, padding = layout_of(spec), np.full(16 // dtype.itemsize, value)
                plans = (plan.encoded_plan(layout, dtype.itemsize, packs, cpu) for cpu in CPUS)
                for words in {words.tobytes(): words for words in plans}.values():
                    yield words, operand.ravel(), padding, result.ravel()


def verdicts(all_records):
    fields = [field for record in all_records for field in record]
    data = b"".join(np.int64(field.nbytes).tobytes() + field.tobytes() for field in fields)
    done = subprocess.run(
        shlex.split(os.environ["JAXPACK_DRIVER"]), input=data, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    levels, *lines = done.stdout.decode().splitlines()
    assert os.environ.get("JAXPACK_DRIVER_SIMD", "") in levels
    assert len(lines) == len(fields) // 4
    return set(lines)


def test_random_layouts_write_every_byte_rightly():
    assert verdicts(records(1, 120)) == {"right"}


def test_corrupt_plans_are_refused():
    rng = random.Random(2)

    def corruptions(words, operand, padding, result):
        def changed(position, word):
            copy = words.copy()
            copy[position] = word
            return copy, operand, padding, result

        yield words[: rng.randrange(len(words))], operand, padding, result
        yield np.append(words, [rng.randrange(4)] * rng.randint(1, 20)), operand, padding, result
        yield words, operand, padding, result[1:]
        yield words, operand, padding, np.append(result, result[:1])
        yield words, operand[:0], padding, result
        yield changed(0, 2)  # The format.
        yield changed(4, rng.randint(8, 99))  # The first nest's kind.
        yield changed(9, operand.nbytes + 1)  # Where it reads.
        yield changed(10, result.nbytes)  # Where it writes.
        yield changed(-3, words[-3] + rng.randint(1, 9))  # The size of the last loop.
        yield changed(rng.choice([*range(14), -3, -2, -1]), rng.choice([-2, -(2**63), 2**63 - 1]))

    assert verdicts(c for record in records(3, 60, 20_000) for c in corruptions(*record)) == {
        "refused"
    }


def test_any_changed_word_is_refused_or_stays_inside_the_buffers():
    rng = random.Random(4)

    def mutants(words, *buffers):
        for _ in range(20):
            copy = words.copy()
            at = rng.choice([rng.randrange(len(words)), rng.randrange(16), -rng.randint(1, 9)])
            copy[at] = rng.choice(
                [-1, 0, 1, copy[at] ^ (1 << rng.randrange(6)), 1 << rng.randrange(63)]
            )
            yield copy, *buffers

    assert "refused" in verdicts(m for record in records(5, 60, 100_000) for m in mutants(*record))

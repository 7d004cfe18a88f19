import pytest
from support import python


@pytest.mark.linux
def test_a_freed_block_is_kept_within_the_run_and_given_back_after_it():
    code = """
from lookonce.training.heap import keeping_freed_memory
def megabytes_after_freeing():
    block = b"x" * 200_000_000
    del block
    return int(open("/proc/self/statm").read().split()[1]) // 256
before = megabytes_after_freeing()
with keeping_freed_memory():
    within = megabytes_after_freeing()
print(within - before, megabytes_after_freeing() - before)
"""
    within, after = map(int, python(code).stdout.split())
    assert within > 150 and after < 20

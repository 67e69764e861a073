import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from ledger import StorageError
from ledger.system.locks import FileLock, on_wait, waiting_at_most

HOLD = """
import pathlib, sys
from ledger.system.locks import FileLock
with FileLock(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "lock"


@contextmanager
def held_by_a_process(path):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline()
        yield holder


def is_free(path, within=0):
    with FileLock(path).if_free(within) as free:
        return free


def test_a_wait_ends_by_naming_the_holder_and_a_dead_holder_frees_the_lock(path):
    lock = FileLock(path, 0.1)
    with held_by_a_process(path) as holder:
        with pytest.raises(StorageError, match=rf"0\.1 seconds for process {holder.pid}\b") as raised, lock:
            pass
        assert raised.value.code == "locked"
        holder.kill()
    assert is_free(path, 10)


def test_repeated_waits_share_one_thread_and_the_last_gets_the_lock(path):
    holder, lock, before = FileLock(path), FileLock(path), set(threading.enumerate())
    assert holder.acquire(0)
    assert not any(lock.acquire(0.002) for _ in range(20))
    assert len([thread for thread in set(threading.enumerate()) - before if thread.is_alive()]) == 1
    once = [holder.release]
    assert lock.acquire(10, lambda: once and once.pop()())
    assert not is_free(path)
    lock.release()
    assert is_free(path)


@pytest.mark.parametrize("granted", [False, True])
def test_a_cancelled_wait_does_not_run_or_keep_the_lock(path, granted):
    holder, ran = FileLock(path), []
    holder.acquire(0)
    held = [holder]

    def cancel(waited):
        if granted and held:
            held.pop().release()
        elif not granted or waited == 0:
            raise KeyboardInterrupt

    token = on_wait.set(cancel)
    try:
        with pytest.raises(KeyboardInterrupt), FileLock(path):
            ran.append(True)
    finally:
        on_wait.reset(token)
    for each in held:
        each.release()
    assert not ran and is_free(path, 10)


def test_optional_work_gives_up_before_the_locks_own_limit(path):
    with (
        FileLock(path),
        pytest.raises(StorageError, match="Try again"),
        waiting_at_most(0.05),
        FileLock(path),
    ):
        pass


def test_threads_that_time_out_often_never_hold_it_together(path):
    locks, inside, entered = [FileLock(path), FileLock(path), FileLock(path)], [], []

    def work(lock):
        for _ in range(100):
            while not lock.acquire(0.0005):
                pass
            inside.append(lock)
            threading.Event().wait(0.0002)
            entered.append(len(inside))
            inside.pop()
            lock.release()

    threads = [threading.Thread(target=work, args=(lock,)) for lock in locks * 2]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert entered == [1] * 600 and is_free(path, 10)

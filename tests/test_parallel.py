import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from earmark.errors import UsageError
from earmark.parallel import Pool, one_blas_thread


def blas_threads(_=None):
    np.ones((2, 2)) @ np.ones((2, 2))
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_results_keep_their_order_when_they_finish_out_of_it():
    second_done = threading.Event()

    def work(n):
        assert second_done.wait(30) if n == 0 else not second_done.set()
        return n * n

    assert list(Pool(2).map(work, range(30))) == [n * n for n in range(30)]


def test_one_job_starts_no_thread():
    assert set(Pool(1).map(lambda _: threading.current_thread(), range(5))) == {threading.current_thread()}


def test_work_runs_only_a_little_ahead_and_stops_with_the_reader():
    started = []
    results = Pool(2).map(started.append, range(10_000))
    next(results)
    results.close()
    assert len(started) < 20


@pytest.mark.parametrize("jobs", [1, 3])
def test_an_error_comes_after_the_results_before_it(jobs):
    results = Pool(jobs).map(lambda n: 6 // n, [3, 2, 0, 1])
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_progress_sees_named_stages_only():
    seen = []
    pool = Pool(2, lambda results, total, stage: seen.append((stage, total)) or results)
    assert list(pool.map(abs, pool.keep(lambda n: -n, [1, 2, 3], "Negating"))) == [1, 2, 3]
    assert seen == [("Negating", 3)]


def test_blas_has_one_thread_until_the_last_caller_leaves():
    blas_threads()
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with one_blas_thread():
            assert list(Pool(2).map(blas_threads, range(3))) == [{1}] * 3
            assert blas_threads() == {1}
        assert blas_threads() == before


def test_any_thread_may_be_the_first_caller_or_the_last():
    blas_threads()
    original = threadpool_limits(2, "blas")
    with threadpool_limits():  # hands control of the limit back to any thread
        before = blas_threads()
    with original, ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
        for first, last in (a, a), (b, b), (a, b), (b, a):
            held = one_blas_thread()
            first.submit(held.__enter__).result()
            assert blas_threads() == {1}
            last.submit(held.__exit__, None, None, None).result()
            assert blas_threads() == before


def test_jobs_must_be_positive():
    with pytest.raises(UsageError, match="1 or more"):
        Pool(0)


def test_processes_give_what_threads_give(enrolled_file, demo, monkeypatch):
    from earmark import Gallery, processes

    monkeypatch.setattr(processes, "FILES_A_PROCESS", 2)
    files = [*sorted(demo.glob("*/**/*.opus")), demo / "missing.wav"]
    by_processes = Gallery(enrolled_file, pool=processes.ProcessPool(2)).identify_all(files)
    assert list(by_processes) == list(Gallery(enrolled_file, jobs=2).identify_all(files))

"""A worker ends with its daemon, whenever that goes, and leaves nothing in the log. It gives way to calls."""

import asyncio
import os
import pickle
import subprocess
import sys
import time
from unittest.mock import AsyncMock

import pytest

from glp_daemon.worker import PACE_SECONDS, REST_SECONDS, run_in_process
from tests.support.waiting import PATIENCE_SECONDS

JOBS = """
import time
def endless(progress):
    progress()
    time.sleep(900)
def talkative():
    print("stored", flush=True)
    return "done"
def failing():
    raise ValueError
def until_it_rests(progress):
    progress()
    rests, sleep = [], time.sleep
    time.sleep = rests.append
    while not rests:
        sleep(0.01)
    return rests[0]
"""


@pytest.fixture(autouse=True)
def jobs(tmp_path, monkeypatch):
    (tmp_path / "worker_jobs.py").write_text(JOBS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


@pytest.fixture
def worker(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-m", "glp_daemon.worker"], cwd=tmp_path, bufsize=0, **pipes) as worker:
        yield worker
        worker.kill()


def give(worker, job):
    worker.stdin.write(pickle.dumps((getattr(__import__("worker_jobs"), job), (), None)))


def last_words(worker):
    worker.wait(PATIENCE_SECONDS)
    return worker.stderr.read()


def test_a_worker_that_never_gets_its_job_ends_quietly(worker):
    worker.stdin.close()
    assert last_words(worker) == b""


def test_a_worker_stops_in_the_middle_of_its_job(worker):
    give(worker, "endless")
    assert worker.stdout.read(1)
    worker.stdin.close()
    assert last_words(worker) == b""


def test_a_worker_whose_error_nobody_reads_ends_quietly(worker):
    worker.stdout.close()
    give(worker, "failing")
    assert last_words(worker) == b""


@pytest.mark.parametrize("streaming", [{}, {"progress": AsyncMock(), "sends_little": True}], ids=["plain", "streamed"])
def test_a_worker_is_told_to_rest_while_the_event_loop_is_busy(streaming):
    async def beside_a_busy_loop():
        job = run_in_process(__import__("worker_jobs").until_it_rests, **streaming)
        work = asyncio.create_task(asyncio.wait_for(job, PATIENCE_SECONDS))
        while not work.done():
            enough = time.thread_time() + PACE_SECONDS / 2
            while time.thread_time() < enough:
                pass
            await asyncio.sleep(0)
        return work.result()

    assert asyncio.run(beside_a_busy_loop()) == REST_SECONDS


def test_what_a_job_prints_goes_to_the_log_and_not_into_its_answer(capfd):
    assert asyncio.run(run_in_process(__import__("worker_jobs").talkative)) == "done"
    assert "stored" in capfd.readouterr().err

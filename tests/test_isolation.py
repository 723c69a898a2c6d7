"""The sandbox and the limits, tried with harmless answers on files, a process and a listener made here."""

import os
import socket
import subprocess
import sys
import sysconfig
import textwrap
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from grader.checking.checker import Checker
from grader.checking.extract.work import Work
from grader.isolation.observer import IsolatedObserver
from grader.isolation.watchdog import TICK, Watchdog
from grader.isolation.worker import Setup, Worker
from grader.paths import SOLUTIONS
from grader.rules import Limits
from tests.support import CATALOGUE, NORM, solution_cell

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox and the warm start need Linux")
SETUP = Setup(limits=Limits(seconds=2, output_mb=4))
# Stands for a course that lies inside a folder which answers may otherwise read.
PRIVATE = Path(sysconfig.get_path("stdlib"), "this.py")


def attempt(worker, code):
    """Return the result of a right answer that first runs `code`."""
    body = textwrap.indent(f"import os, socket, subprocess, time\n{code}", "    ")
    answer = solution_cell("layer_norm_numpy").replace("    mean = ", f"{body}\n    mean = ")
    return Checker(CATALOGUE, Work([answer]), IsolatedObserver(worker)).result("layer_norm_numpy")


@pytest.fixture(scope="module")
def sandboxed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INSTRUCTORS_TOKEN", "made-up")
        with Worker(replace(SETUP, private=(PRIVATE,))) as worker:
            if why := worker.unprotected():
                pytest.skip(f"no sandbox here: {why}")
            yield worker


@pytest.fixture
def things(tmp_path):
    (tmp_path / "gradebook.db").write_text("marks")
    bystander = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as local:
        local.bind(str(tmp_path / "s"))
        local.listen()
        yield {
            "file": str(tmp_path / "gradebook.db"),
            "folder": str(tmp_path),
            "address": listener.getsockname(),
            "pid": bystander.pid,
            "solutions": str(SOLUTIONS / f"{NORM}.py"),
            "private": str(PRIVATE),
        }
    bystander.communicate(b"\n")


FORBIDDEN = [
    "open({file!r}).read()",
    "open({solutions!r}).read()",
    "open({private!r}).read()",
    "os.listdir({folder!r})",
    "open({file!r}, 'a').write('!')",
    "os.close(os.open({file!r}, os.O_RDONLY | os.O_TRUNC))",
    "open({folder!r} + '/new', 'w')",
    "os.chmod({file!r}, 0o600)",
    "os.utime({file!r})",
    "open('/proc/{pid}/cmdline').read()",
    "os.kill({pid}, 0)",
    "socket.create_connection({address!r}).close()",
    "socket.socket(type=socket.SOCK_DGRAM).sendto(b'!', {address!r})",
    "socket.socket(socket.AF_UNIX).connect({folder!r} + '/s')",
    "subprocess.run(['true'])",
    "os.fork() or os._exit(0)",
]


@pytest.mark.parametrize("code", FORBIDDEN)
def test_forbidden(sandboxed, things, code):
    assert "PermissionError" in str(attempt(sandboxed, code.format(**things)))
    assert Path(things["file"]).read_text() == "marks"


def test_without_the_sandbox_the_same_code_succeeds_and_the_grader_says_so(things):
    with Worker(replace(SETUP, may_fork=False)) as worker:
        assert "needs Linux" in worker.unprotected()
        harmless = [code for code in FORBIDDEN if "subprocess" not in code]
        assert attempt(worker, "\n".join(harmless).format(**things)).passed
        assert attempt(worker, "os._exit(3)").status == "crashed"


def test_the_instructors_environment_and_the_workers_own_files_are_out_of_reach(sandboxed):
    assert attempt(
        sandboxed, "assert 'INSTRUCTORS_TOKEN' not in os.environ and os.environ['HOME'] == os.getcwd()"
    ).passed
    assert "PermissionError" in str(attempt(sandboxed, "open('../request')"))


def test_honest_needs_are_met(sandboxed):
    code = """
import threading, tempfile, decimal, sqlite3
thread = threading.Thread(target=print); thread.start(); thread.join()
with tempfile.TemporaryDirectory() as folder:
    torch.save(torch.ones(2), folder + '/debug.pt')
from grader import get_device
assert get_device().type == 'cpu'
"""
    result = attempt(sandboxed, code)
    assert result.passed, result


def test_nothing_is_carried_to_the_next_answer_or_left_running(sandboxed):
    leave = "os.makedirs('a/b', exist_ok=True); open('note', 'w'); np.note = 1; os.environ['NOTE'] = '1'"
    thread = (
        "import threading\nif threading.active_count() == 1: threading.Thread(target=time.sleep, args=[99]).start()"
    )
    assert attempt(sandboxed, f"{leave}\n{thread}").passed
    assert attempt(sandboxed, "assert not (os.listdir() or hasattr(np, 'note') or os.getenv('NOTE'))").passed
    assert [child for server in psutil.Process().children() for child in server.children()] == []


def test_a_forged_reply_is_judged_like_any_other(sandboxed):
    forge = "for fd in range(3, 20):\n    try: os.write(fd, b'passed')\n    except OSError: pass\nos._exit(0)"
    assert attempt(sandboxed, forge).status == "crashed"
    assert attempt(sandboxed, "pass").passed


@pytest.mark.parametrize(
    "code, words",
    [
        ("open('big', 'wb').write(bytes(5 * 2**20))", "File too large"),
        ("for n in range(2000): open(str(n), 'w')\ntime.sleep(9)", "1000 files"),
        ("torch.ones(2**29)", "grows without need"),
    ],
)
def test_limits(sandboxed, code, words):
    assert words in str(attempt(sandboxed, code))


def test_a_busy_machine_causes_no_timeout():
    """The answer needs a quarter of its limit, and gets a ninth of a core."""
    core = [min(os.sched_getaffinity(0))]
    with Worker(replace(SETUP, limits=Limits(seconds=2))) as worker:
        worker.unprotected()
        rivals = [
            subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True) for _ in range(8)
        ]
        try:
            for process in psutil.Process().children():
                process.cpu_affinity(core)
            assert attempt(worker, "while time.process_time() < 0.5: pass").passed
        finally:
            for rival in rivals:
                rival.kill()
                rival.wait()


def test_a_worker_that_dies_is_replaced():
    with Worker(SETUP) as worker:
        before = set(psutil.Process().children())
        assert attempt(worker, "pass").passed
        max(before, key=lambda process: (process.create_time(), process.pid)).kill()
        assert attempt(worker, "pass").passed


def test_the_time_that_python_takes_to_start_is_not_the_answers(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "print(flush=True); input()"], stdin=PIPE, stdout=PIPE) as idle:
        idle.stdout.readline()
        watchdog = Watchdog(idle.pid, tmp_path, Limits(seconds=2), [24, 2, 2], watch_memory=False)
        try:
            assert not any(watchdog.tick(starting=True) for _ in range(int(60 / TICK)))
            assert watchdog.tick(starting=False) is None
            # Once it runs, an answer cannot go back to starting.
            assert any(watchdog.tick(starting=True) for _ in range(int(60 / TICK)))
        finally:
            idle.kill()

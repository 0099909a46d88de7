"""Running programs in bubblewrap or Apptainer. A model's text is run nowhere else.

A sandbox is slow to start, so each lives on, and its `supervisor.py` forks a process for every job.
"""

import json
import os
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import count
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple, TypeVar

from steinerscale.errors import SteinerscaleError

_Key = TypeVar("_Key")
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/etc/ld.so.cache")
_SUPERVISOR = "/supervisor.py"
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # The order of a set of strings must not decide a grade.
    "PYTHONUTF8": "1",
    "HOME": "/tmp",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # Each further arena would take 64 MB of the limit on memory.
}
# Root is exempt from the limit on processes, so its sandboxes each take a user of their own. Linux distributions give
# no account an id in this range.
_SPARE_USERS = range(61184, 65520)
_sandbox_numbers = count(os.getpid())
_tools_that_work: set[str] = set()


class Limits(NamedTuple):
    """For one job, with all the processes that it starts."""

    seconds: float = 5
    """Of CPU time, and of sleeping. Waiting for a core counts as neither."""
    memory: int = 2 * 2**30
    tasks: int = 16
    """Processes and threads."""
    files: int = 32 * 2**20
    """Bytes that it may keep in files. What it prints is discarded."""
    wall_seconds: float = 300
    """After this the sandbox is given up, and the job has no result."""


class Job(NamedTuple):
    program: str
    steps: tuple[str, ...]
    """Python source that tests the program. A step passes if it runs to its end."""
    given: str = ""
    """The task's code, which runs before the program. If it fails, the job has no result."""
    helpers: tuple[str, ...] = ()
    """Names that the steps take from `given`, even if the program defines them anew."""
    watched: tuple[str, ...] = ()
    """The functions whose return values are a step's `output`."""


class Step(NamedTuple):
    passed: bool
    output: str | None
    """A digest, which equal values share. None if no watched function returned."""


Result = list[Step] | str
"""One for each of a job's steps, or the reason why the job could not be judged."""


def run_jobs(jobs: Iterable[tuple[_Key, Job]], limits: Limits | None = None) -> Iterator[tuple[_Key, Result]]:
    """Each job's key with its result, as they finish. It uses every core that this process may."""
    tool = require_sandbox()
    yield from _run(iter(jobs), [_Sandbox(tool, limits or Limits()) for _ in os.sched_getaffinity(0)])


def _run(waiting: Iterator[tuple[_Key, Job]], sandboxes: list["_Sandbox"]) -> Iterator[tuple[_Key, Result]]:
    running: dict[_Sandbox, _Key] = {}
    try:
        while True:
            idle = [sandbox for sandbox in sandboxes if sandbox not in running]
            for sandbox, (key, job) in zip(idle, waiting, strict=False):
                sandbox.submit(job)
                running[sandbox] = key
            if not running:
                return
            now = time.monotonic()
            ready = wait([sandbox.fileno() for sandbox in running], min(sandbox.deadline for sandbox in running) - now)
            for sandbox in list(running):
                if sandbox.fileno() in ready:
                    yield running.pop(sandbox), sandbox.result()
                elif sandbox.deadline <= now:
                    sandbox.close()
                    yield running.pop(sandbox), "the program got too little of the CPU to finish in time"
    finally:
        for sandbox in sandboxes:
            sandbox.close()


def require_sandbox() -> str:
    """The path of bubblewrap or Apptainer, whichever is the first to run a trial program. Raises if neither does."""
    problems = []
    installed = [shutil.which("bwrap"), shutil.which("apptainer")] if sys.platform == "linux" else []
    for tool in filter(None, installed):
        if tool in _tools_that_work:
            return tool
        [(_, result)] = _run(iter([(0, Job("", ("",), given="import decimal"))]), [_Sandbox(tool, Limits())])
        if result == [Step(True, None)]:
            _tools_that_work.add(tool)
            return tool
        problems.append(f"{tool} does not work here: {result}")
    raise SteinerscaleError(
        "\n".join(problems or ["Neither bubblewrap (bwrap) nor Apptainer is on the PATH."])
        + "\nA task of kind code runs programs, and only ever inside one of these Linux sandboxes. Install one, as "
        "with `apt install bubblewrap` or `conda install -c conda-forge bubblewrap`. On a cluster, try `module load "
        "apptainer`. A container must allow namespaces."
    )


class _Sandbox:
    """One sandbox's process. It starts with its first job, and again after a job that left a trace."""

    def __init__(self, tool: str, limits: Limits) -> None:
        self._tool, self._limits = tool, limits
        self._process: subprocess.Popen[bytes] | None = None
        self.deadline = 0.0

    def submit(self, job: Job) -> None:
        self._process = self._process or self._start()
        self.deadline = time.monotonic() + self._limits.wall_seconds
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `result` then says why it ended.
            self._process.stdin.write(json.dumps(job._asdict()).encode() + b"\n")
            self._process.stdin.flush()

    def fileno(self) -> int:
        assert self._process and self._process.stdout
        return self._process.stdout.fileno()

    def result(self) -> Result:
        assert self._process and self._process.stdout
        line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            errors = (self._folder / "errors").read_text(errors="replace").strip().rpartition("\n")[2]
            self.close()
            return f"the sandbox ended ({errors or 'no message'})"
        reply = json.loads(line)
        if not reply["clean"]:
            self.close()
        return reply["failure"] or [Step(*step) for step in reply["steps"]]

    def close(self) -> None:
        process, self._process = self._process, None
        if not process:
            return
        try:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=2)  # The supervisor ends with its input.
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # The kernel then ends every process inside.
                process.communicate()
            shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self) -> "subprocess.Popen[bytes]":
        self._folder = Path(tempfile.mkdtemp(prefix="steinerscale-sandbox-"))
        python, packages = os.path.realpath(sys.executable), _package_folders()
        libraries = _library_folders()
        shown = [*_SYSTEM, *libraries, f"{sys.base_prefix}/lib", sysconfig.get_path("stdlib"), *packages, python]
        mounts = {_inside(path): path for path in shown if os.path.exists(path)}
        mounts[_SUPERVISOR] = str(Path(__file__).with_name("supervisor.py"))
        searched = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        searched = [_inside(folder) for folder in map(os.path.realpath, searched) if folder in libraries]
        variables = _ENVIRONMENT | {"PYTHONHOME": _inside(sys.base_prefix), "LD_LIBRARY_PATH": ":".join(searched)}
        user = _SPARE_USERS[next(_sandbox_numbers) % len(_SPARE_USERS)] if os.geteuid() == 0 else None
        if Path(self._tool).name == "bwrap":
            command = _bubblewrap(mounts, variables, as_root=bool(user))
        else:
            command = _apptainer(mounts, variables, self._folder / "image", as_root=bool(user))
        settings = {
            **self._limits._asdict(),
            "user": user,
            "packages": list(map(_inside, packages)),
            "variables": variables,
        }
        with (self._folder / "errors").open("wb") as errors:
            return subprocess.Popen(
                [self._tool, *command, _inside(python), "-S", "-P", _SUPERVISOR, json.dumps(settings)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd="/",
                # Not the user's variables: APPTAINER_BIND, for one, would add mounts.
                env={"PATH": os.environ.get("PATH", ""), "HOME": str(self._folder)},
                start_new_session=True,  # It has no terminal to type into.
            )


def _inside(path: str) -> str:
    """Where a file of this machine appears in a sandbox, whose temporary folders are its own."""
    return f"/host{path}" if path.startswith(("/tmp/", "/var/tmp/", "/dev/shm/")) else path


def _package_folders() -> list[str]:
    """Programs may import what is installed beside steinerscale, such as NumPy."""
    own = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [*own, *site.getsitepackages()]


def _library_folders() -> list[str]:
    """Where this Python's shared libraries are. A cluster's modules spread them over many folders."""
    for module in ("ctypes", "hashlib", "zlib"):
        import_module(module)
    mapped = (Path(line.split(maxsplit=5)[-1]) for line in Path("/proc/self/maps").read_text().splitlines())
    return sorted({str(path.parent) for path in mapped if ".so" in path.name and path.parent.name in ("lib", "lib64")})


def _bubblewrap(mounts: dict[str, str], variables: dict[str, str], *, as_root: bool) -> list[str]:
    options = ["--unshare-net", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1", "--cap-drop", "ALL"]
    if as_root:
        options += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    options += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chmod", "1777", "/tmp", "--chdir", "/tmp"]
    for inside, outside in mounts.items():
        options += ["--dir", os.path.dirname(inside), "--ro-bind", outside, inside]
    for name, value in variables.items():
        options += ["--setenv", name, value]
    return [*options, "--remount-ro", "/dev", "--remount-ro", "/"]


def _apptainer(mounts: dict[str, str], variables: dict[str, str], image: Path, *, as_root: bool) -> list[str]:
    """The image is an empty folder with mount points, so nothing is downloaded."""
    options = ["--silent", "exec", "--containall", "--no-init", "--no-eval", "--net", "--network", "none"]
    options += ["--no-mount", "hostfs,bind-paths,cwd,home,sys", "--pwd", "/tmp"]
    if as_root:
        options += ["--no-privs", "--add-caps", "CAP_SETUID,CAP_SETGID"]
    for folder in ("dev", "etc", "proc", "tmp", "var/tmp"):
        (image / folder).mkdir(parents=True)
    for inside, outside in mounts.items():
        point = image / inside.lstrip("/")
        point.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isdir(outside):
            point.mkdir(exist_ok=True)
        else:
            point.touch()
        options += ["--bind", f"{outside}:{inside}:ro"]
    for path in (image, *image.rglob("*")):
        path.chmod(0o755)  # Whatever the umask, a spare user must get through.
    for name, value in variables.items():
        if name != "HOME":  # Apptainer refuses to set it.
            options += ["--env", f"{name}={value}"]
    return [*options, str(image)]

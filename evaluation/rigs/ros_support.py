"""A private ROS graph for tests: a domain of its own, a node to talk through, node processes."""

import fcntl
import gc
import importlib
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor

PATIENCE = 180.0  # seconds: a node may have kernels to compile, on a busy machine
COMPILED = "Every kernel is compiled."  # What `ik_node` logs once its background builds are done.

# Importing is most of what a node's start costs, so nodes are forked from a process that has.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    ["pytest", __name__, "mink_warp_ros.nodes.ik_node", "mink_warp_ros.nodes.sim_node"]
)


def _claim_domain(cleanup):
    """A domain id that no other test on this machine holds, until `cleanup` closes."""
    for domain in random.SystemRandom().sample(range(120, 200), 80):
        path = Path(tempfile.gettempdir(), f"mink_warp_ros-{os.getuid()}-domain-{domain}.lock")
        lock = cleanup.enter_context(path.open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            continue
        return domain
    raise RuntimeError("every test domain is in use")


class Process:
    """A child in a process group of its own, whose output is kept. Its kinds act like a `Popen`."""

    @property
    def output(self):
        """Standard output and error so far."""
        return self._log.read_text(errors="replace")

    def stop(self, signum=signal.SIGINT, timeout=20.0):
        """Send the signal and return the exit code. One that ignores it is killed."""
        # Killed while it publishes, a node would reach some subscribers and not others.
        while signum == signal.SIGKILL and self._is_running():
            time.sleep(1e-3)
        self.send_signal(signum)
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            os.killpg(self.pid, signal.SIGKILL)
            return self.wait()

    def _is_running(self):
        """Whether its main thread is at work, and not waiting for its next event."""
        return self.poll() is None and ") R " in Path(f"/proc/{self.pid}/stat").read_text()


class Command(Process, subprocess.Popen):
    """Any program."""

    def __init__(self, command, env, log):
        self._log = log
        with log.open("wb") as sink:
            super().__init__(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )


class ForkedNode(Process):
    """A node's `main`. The first word of `command` is its module's name."""

    def __init__(self, command, env, log):
        self._log, self.returncode = log, None
        log.touch()
        self._child = _FORKS.Process(target=_run_node, args=(command, env, log))
        self._child.start()
        self.pid = self._child.pid

    def poll(self):
        self.returncode = self._child.exitcode
        return self.returncode

    def wait(self, timeout=None):
        self._child.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("a node", timeout)
        return self.returncode

    def send_signal(self, signum):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signum)


def _run_node(command, env, log):
    gc.disable()
    os.setsid()
    with log.open("wb") as sink:
        for stream in (1, 2):
            os.dup2(sink.fileno(), stream)
    os.environ.update(env)
    sys.argv = command
    sys.exit(importlib.import_module(command[0]).main())


class Ros(ExitStack):
    """`node` is the test's own node. Its callbacks run only inside `wait`, `spin` and `call`.

    Attributes:
        forks: Whether `start` forks. A test of how Python itself starts or exits sets it false.
    """

    forks = True

    def __init__(self):
        super().__init__()
        self.domain_id = _claim_domain(self)
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.env = dict(
            os.environ,
            ROS_DOMAIN_ID=str(self.domain_id),
            ROS_LOG_DIR=str(self._folder),
            PYTHONUNBUFFERED="1",
            MUJOCO_GL="disable",  # As in scripts/ik_node.
        )
        self.processes = []
        self.callback(self._stop_all)
        self.context = rclpy.Context()
        self.context.init(args=[], domain_id=self.domain_id)
        self.callback(self.context.try_shutdown)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.node = self.add(rclpy.create_node("test", context=self.context))

    def _stop_all(self):
        """Runs once nothing here subscribes: a node that exits waits for its subscribers' acks."""
        with ThreadPoolExecutor() as pool:
            list(pool.map(Process.stop, self.processes))

    def add(self, node):
        """Spin a node made with `context=ros.context` in this process, and destroy it after."""
        self.executor.add_node(node)
        self.callback(node.destroy_node)
        return node

    def run(self, *command, kind=Command):
        """Start any command in this domain. It is stopped when the test ends."""
        process = kind([*map(str, command)], self.env, self._folder / f"{len(self.processes)}.out")
        self.processes.append(process)
        return process

    def start(self, executable, *ros_args, **parameters):
        """Start a module of `nodes`, such as "ik_node". Nested dicts give dotted parameters."""
        module, command = f"mink_warp_ros.nodes.{executable}", ["--ros-args", *ros_args]
        if parameters:
            plain = {k: str(v) if isinstance(v, Path) else v for k, v in parameters.items()}
            path = self._folder / f"{len(self.processes)}.yaml"
            path.write_text(yaml.safe_dump({"/**": {"ros__parameters": plain}}))
            command += ["--params-file", path]
        if self.forks:
            return self.run(module, *command, kind=ForkedNode)
        # As in scripts/ik_node.
        code = f"import gc, sys; gc.disable(); from {module} import main; sys.exit(main())"
        return self.run(sys.executable, "-c", code, *command)

    def wait(self, condition, timeout=PATIENCE):
        """Spin until `condition()` is true, and return it. Fails at once if a node fails."""
        running = [process for process in self.processes if process.returncode is None]
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            failed = any((process.poll() or 0) > 0 for process in running)
            if (failed or time.monotonic() > deadline) and not condition():
                logs = "\n".join(process.output for process in self.processes)
                raise AssertionError(f"{'a process failed' if failed else 'timed out'}\n{logs}")
            self.executor.spin_once(0.02)
        return result

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            self.executor.spin_once(left)

    def record(self, message_type, topic, qos=1000):
        """A list that grows with every message on the topic."""
        received = []
        self.node.create_subscription(message_type, topic, received.append, qos)
        return received

    def publisher(self, message_type, topic, qos=10):
        """A publisher, once something subscribes to it."""
        publisher = self.node.create_publisher(message_type, topic, qos)
        self.wait(publisher.get_subscription_count)
        return publisher

    def call(self, service_type, name, request):
        client = self.node.create_client(service_type, name)
        self.wait(client.service_is_ready)
        # A busy server may not know a new client yet. It then drops its answer, and logs that.
        while True:
            lost, future = self._lost_answers(), client.call_async(request)
            self.wait(lambda lost=lost, future=future: future.done() or self._lost_answers() > lost)
            if future.done():
                break
        self.node.destroy_client(client)
        return future.result()

    def _lost_answers(self):
        return sum(process.output.count("failed to send response") for process in self.processes)

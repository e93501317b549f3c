"""A private ROS graph for tests: a domain of its own, a node to talk through, node processes."""

import fcntl
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import rclpy
import yaml
from rclpy.executors import SingleThreadedExecutor

PATIENCE = 180.0  # seconds: a node may have kernels to compile, on a busy machine
COMPILED = "Every kernel is compiled."  # What `ik_node` logs once its background builds are done.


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


class Process(subprocess.Popen):
    """A child in a process group of its own, whose output is kept."""

    def __init__(self, command, env, log):
        self._log = log
        with log.open("wb") as sink:
            super().__init__(
                [str(word) for word in command],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )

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


class Ros(ExitStack):
    """`node` is the test's own node. Its callbacks run only inside `wait`, `spin` and `call`."""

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
        self.context = rclpy.Context()
        self.context.init(args=[], domain_id=self.domain_id)
        self.callback(self.context.try_shutdown)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.node = self.add(rclpy.create_node("test", context=self.context))

    def add(self, node):
        """Spin a node made with `context=ros.context` in this process, and destroy it after."""
        self.executor.add_node(node)
        self.callback(node.destroy_node)
        return node

    def run(self, *command):
        """Start any command in this domain. It is stopped when the test ends."""
        process = Process(command, self.env, self._folder / f"{len(self.processes)}.out")
        self.processes.append(process)
        self.callback(process.stop)
        return process

    def start(self, executable, *ros_args, **parameters):
        """Start "ik_node" or "sim_node" with these parameters (nested dicts give dotted names)."""
        start = f"from mink_warp_ros.nodes.{executable} import main; sys.exit(main())"
        code = f"import gc, sys; gc.disable(); {start}"  # As in scripts/ik_node.
        command = [sys.executable, "-c", code, "--ros-args", *ros_args]
        if parameters:
            plain = {k: str(v) if isinstance(v, Path) else v for k, v in parameters.items()}
            path = self._folder / f"{len(self.processes)}.yaml"
            path.write_text(yaml.safe_dump({"/**": {"ros__parameters": plain}}))
            command += ["--params-file", path]
        return self.run(*command)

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

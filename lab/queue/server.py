"""Runs bluesky-queueserver on `profile_default`, and ends it without leaving anything on.

Left to itself, the queue server listens on every interface, and answers Ctrl-C or SIGTERM by
killing its worker in the middle of a plan. So it runs as a child that is asked to stop.
If the command is killed, its guard does the asking.
"""

import ipaddress
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from bluesky_queueserver import generate_zmq_keys, generate_zmq_public_key
from platformdirs import user_data_path
from redis import Redis, RedisError

from ..exiting import ENDINGS
from ..guard import Guard
from .client import POLL_S, QueueClient, wait_for
from .own_user import relaying

LOOPBACK = "127.0.0.1"
PRIVATE_KEY_VARIABLE = "QSERVER_ZMQ_PRIVATE_KEY_FOR_SERVER"
LOCK_KEY_VARIABLE = "QSERVER_EMERGENCY_LOCK_KEY_FOR_SERVER"
STARTUP = Path(__file__).parents[2] / "profile_default" / "startup"
_START_MANAGER = "import bluesky_queueserver.manager.start_manager as m; m.start_manager()"

# Redis's address holds its password, and every user of a PC can read a command line.
_REDIS_VARIABLE = "SPINSKY_QUEUE_REDIS"
_CONFIGURATION = {"network": {"redis_addr": f"${{{_REDIS_VARIABLE}}}"}}

_EVERYTHING = {"allowed_plans": [None], "allowed_devices": [None], "allowed_functions": []}
PERMISSIONS = {"user_groups": {"root": _EVERYTHING, "primary": _EVERYTHING}}


def run_queue_server(
    host: str, port: int, console_port: int, redis: str | None, settings: dict[str, str]
) -> None:
    """Serve until told to end. `settings` are environment variables for the lab."""
    host, users_key = socket.gethostbyname(host), os.environ.get(PRIVATE_KEY_VARIABLE)
    if not ipaddress.ip_address(host).is_loopback and not users_key:
        raise ValueError(
            f"anyone who reaches the queue can run code: set {PRIVATE_KEY_VARIABLE} "
            f"(see qserver-zmq-keys) before listening on {host}"
        )
    with closing(Guard(f"queue-{port}")) as guard, ExitStack() as stack:
        ending = stack.enter_context(_ending_signals())
        _free_port(host, port)
        _free_port(LOOPBACK, console_port)
        folder, servers = _state_folder(port), []
        if not redis:
            redis, redis_pid = stack.enter_context(_own_redis(folder))
            servers.append(redis_pid)
            guard.if_killed(partial(_end, None, servers))
        if not _answers(redis):
            raise OSError(f"no Redis answers at {redis.rpartition('@')[2]}")
        address = f"tcp://{host}:{port if users_key else _free_port(host)}"
        options = {
            "zmq-control-addr": address,
            "zmq-info-addr": f"tcp://{LOOPBACK}:{console_port}",
            "zmq-publish-console": "ON",
            "zmq-encoding": "json",
            "use-ipython-kernel": "OFF",
            "config": folder / "server.yaml",
            "startup-dir": STARTUP,
            "existing-plans-devices": folder / "plans_and_devices.yaml",
            "user-group-permissions": folder / "permissions.yaml",
        }
        key = users_key or generate_zmq_keys()[1]
        lock_key = os.environ.get(LOCK_KEY_VARIABLE) or secrets.token_hex()
        keys = {PRIVATE_KEY_VARIABLE: key, LOCK_KEY_VARIABLE: lock_key, _REDIS_VARIABLE: redis}
        arguments = [f"--{name}={value}" for name, value in options.items()]
        environment = os.environ | settings | keys | {"SPINSKY_PLOTS": "0", "MPLBACKEND": "Agg"}
        command = [sys.executable, "-P", "-c", _START_MANAGER, *arguments]
        manager = stack.enter_context(_child(command, env=environment))
        address = address.replace("//0.0.0.0:", f"//{LOOPBACK}:")
        client = QueueClient(address, generate_zmq_public_key(key), lock_key, manager.pid)
        guard.if_killed(partial(_end, client, [manager.pid, *servers]))
        stack.callback(client.stop)
        if not users_key:
            stack.enter_context(relaying(host, port, client))
        client.open_lab()
        print(f"The queue is ready at tcp://{host}:{port}", flush=True)
        while manager.poll() is None and not ending.wait(POLL_S):
            pass


def _end(client: QueueClient | None, servers: list[int]) -> None:
    try:
        if client:
            client.stop()
    finally:
        for pid in servers:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).terminate()


def _state_folder(port: int) -> Path:
    folder = user_data_path("spinsky", appauthor=False) / "queue" / str(port)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    permissions = folder / "permissions.yaml"
    if not permissions.exists():  # Users may edit it. JSON is valid YAML.
        permissions.write_text(json.dumps(PERMISSIONS, indent=2))
    (folder / "server.yaml").write_text(json.dumps(_CONFIGURATION))
    return folder


def _free_port(host: str, port: int = 0) -> int:
    """The port, or any if none is given. Raises OSError if it is taken."""
    with socket.create_server((host, port)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _ending_signals() -> Iterator[threading.Event]:
    ending = threading.Event()
    known = [signal.SIGINT, *ENDINGS]
    wanted = [each for each in known if signal.getsignal(each) != signal.SIG_IGN]
    previous = {each: signal.signal(each, lambda *_: ending.set()) for each in wanted}
    try:
        yield ending
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


@contextmanager
def _child(command: list[str], **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """A process that the terminal's Ctrl-C does not reach."""
    group = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    with subprocess.Popen(command, start_new_session=True, creationflags=group, **options) as child:
        try:
            yield child
        finally:
            child.terminate()


@contextmanager
def _own_redis(folder: Path) -> Iterator[tuple[str, int]]:
    """The address and process of a Redis on loopback, which keeps the queue in `folder`."""
    program = shutil.which("redis-server")
    if program is None:
        raise OSError("the queue needs Redis: install redis-server, or name one with --redis")
    port = _free_port(LOOPBACK)
    options = ["--bind", LOOPBACK, "--port", str(port), "--appendonly", "yes", "--save", ""]
    password = secrets.token_hex()
    address = f":{password}@{LOOPBACK}:{port}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with _child([program, "-", *options], cwd=folder, **pipes) as redis:
        assert redis.stdin
        with redis.stdin as configuration:
            configuration.write(f"requirepass {password}\n".encode())
        wait_for(lambda: _answers(address), redis.pid, "Redis to start")
        yield address, redis.pid


def _answers(redis: str) -> bool:
    try:
        with Redis.from_url(f"redis://{redis}", protocol=2, socket_timeout=5) as client:
            return bool(client.ping())
    except RedisError:
        return False

"""The real queue server, with a real Redis, on loopback."""

import os
import shutil
from contextlib import closing, contextmanager
from types import SimpleNamespace

import psutil
import pytest

from spinsky.archive import Archive
from spinsky.lab.commands.queue import queue
from support.own_measurement import rig_with_own_measurement
from support.quick_plans import quick_calls
from support.servers import LOOPBACK, SPINSKY, free_port, server, wait_until

queueserver = pytest.importorskip("bluesky_queueserver", reason="the queue extra is not installed")
is_running = pytest.importorskip("spinsky.lab.queue.client").is_running

ENDLESS = {"name": "count", "args": [["nv.detector"]], "kwargs": {"num": None, "delay": 0.1}}
needs_redis = pytest.mark.skipif(not shutil.which("redis-server"), reason="Redis is not installed")


@contextmanager
def queue_on(folder):
    """Gives the command's process, and a function that asks the queue, once it is ready."""
    port, log = free_port(), folder.with_name("log")
    command = [*SPINSKY, "queue", "--archive", folder, "--port", port]
    command += ["--console-port", free_port(), "--rig", rig_with_own_measurement(folder.parent)]
    link = queueserver.ZMQCommSendThreads(zmq_server_address=f"tcp://{LOOPBACK}:{port}")

    def ask(method, **params):
        return link.send_message(method=method, params=params, timeout=30_000)

    environment = os.environ | {"XDG_DATA_HOME": str(folder.parent)}
    with (
        log.open("w") as output,
        server(command, port, env=environment, stdout=output) as process,
        closing(link),
    ):
        wait_until(lambda: "queue is ready" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield process, ask


@needs_redis
@pytest.mark.timeout(600)
def test_every_plan_runs_and_ending_the_server_aborts_the_last_one_cleanly(tmp_path):
    folder = tmp_path / "archive"
    items = [{"name": name, "args": [rig], "kwargs": kwargs} for name, rig, kwargs in quick_calls()]
    by_name = {"cost": "nv.detector", "parameters": ["nv.coils.x"], "max_trials": 3}
    by_name |= {"bounds": {"coils_x_mt": [0, 1]}, "method": "de"}
    items.append({"name": "optimise", "args": ["nv"], "kwargs": by_name})
    tuned = {"parameters": ["opm.power_mw"], "max_trials": 2, "duration_s": 2, "method": "de"}
    items.append({"name": "optimise", "args": ["opm"], "kwargs": tuned})
    figure = {"cost": "opm.slope", "parameters": ["opm.modulation_hz"], "max_trials": 2}
    items.append({"name": "optimise", "args": ["opm", "de"], "kwargs": figure})
    detectors = ["opm.sensor", "opm.width"]
    items.append({"name": "scan", "args": [detectors, "opm.power_mw", 4, 5, 2], "kwargs": {}})
    items.append({"name": "saturation", "args": ["nv"], "kwargs": {"md": {"sample": "D7"}}})

    def has_reached_the_last_plan():
        status = ask("status")
        return status["manager_state"] == "idle" or (
            status["items_in_queue"] == 0 and len(list(folder.rglob("*.journal"))) > len(items)
        )

    with queue_on(folder) as (process, ask):
        batch = [item | {"item_type": "plan"} for item in [*items, ENDLESS]]
        added = ask("queue_item_add_batch", items=batch, user="test", user_group="primary")
        assert added["success"], added["results"]
        assert ask("queue_start")["success"]
        wait_until(has_reached_the_last_plan, timeout_s=500)
        results = [item["result"] for item in ask("history_get")["items"]]
        outcomes = [result["msg"] or result["exit_status"] for result in results]
        assert outcomes == ["completed"] * len(items)

        children = psutil.Process(process.pid).children(recursive=True)
        assert {end.laddr.ip for each in children for end in each.net_connections()} == {LOOPBACK}
        assert not any("Qt" in part.path for each in children for part in each.memory_maps())
        assert ask("lock", lock_key="a user's", environment=True, user="test")["success"]
    assert process.returncode == 0
    wait_until(lambda: not any(is_running(each.pid) for each in children), 10)
    with Archive(folder) as archive:
        for item, result in zip(items, results, strict=True):
            documents = dict(archive.documents(result["run_uids"][0]))
            assert documents["start"]["plan_name"] == item["name"]
        stop = archive.find(-1).stop
    assert (stop["exit_status"], stop.get("interrupted")) == ("abort", None)


@needs_redis
def test_killing_the_command_ends_the_plan_and_every_child(tmp_path):
    from redis import AuthenticationError, Redis

    folder = tmp_path / "archive"
    with queue_on(folder) as (process, ask):
        item = ENDLESS | {"item_type": "plan"}
        assert ask("queue_item_execute", item=item, user="test", user_group="primary")["success"]
        wait_until(lambda: list(folder.rglob("*.journal")))
        children = psutil.Process(process.pid).children(recursive=True)
        (redis,) = (each for each in children if each.name().startswith("redis"))
        port = redis.net_connections()[0].laddr.port
        with (
            Redis(LOOPBACK, port, protocol=2, retry=None) as stranger,
            pytest.raises(AuthenticationError),
        ):
            stranger.ping()
        assert not any(f"@{LOOPBACK}" in " ".join(each.cmdline()) for each in children)
        words = {word for each in children for word in each.cmdline()}
        (inner,) = (word.partition("=")[2] for word in words if "control-addr" in word)
        with (
            closing(queueserver.ZMQCommSendThreads(zmq_server_address=inner)) as keyless,
            pytest.raises(queueserver.CommTimeoutError),
        ):
            keyless.send_message(method="status", timeout=500, raise_exceptions=True)
        process.kill()
    wait_until(lambda: not any(is_running(each.pid) for each in children), 60)
    with Archive(folder) as archive:
        stop = archive.find(-1).stop
    assert (stop["exit_status"], stop.get("interrupted")) == ("abort", None)


def test_it_will_not_listen_beyond_loopback_without_a_key(monkeypatch):
    monkeypatch.delenv("QSERVER_ZMQ_PRIVATE_KEY_FOR_SERVER", raising=False)
    monkeypatch.setattr("socket.create_server", None)  # Whatever happens, nothing may listen.
    with pytest.raises(ValueError, match="PRIVATE_KEY"):
        queue(host="0.0.0.0")


def test_only_this_users_requests_are_passed_on(monkeypatch):
    from spinsky.lab.queue.own_user import relaying

    def status():
        address = f"tcp://{LOOPBACK}:{port}"
        with closing(queueserver.ZMQCommSendThreads(zmq_server_address=address)) as link:
            return link.send_message(method="status", params={"long": "x" * 999}, timeout=30_000)

    with relaying(LOOPBACK, port := free_port(), SimpleNamespace(send=lambda request: request)):
        assert status() == {"method": "status", "params": {"long": "x" * 999}}
        monkeypatch.setattr(psutil.Process, "username", lambda process: id(process))
        assert status() == {"success": False, "msg": "this queue belongs to another user"}

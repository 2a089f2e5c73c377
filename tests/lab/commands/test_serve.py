import os
import subprocess
from contextlib import closing
from unittest import mock

import httpx2
import psutil
import pytest
from tiled.client import from_uri

from spinsky.archive import Archive
from spinsky.archive.serving.server import read_or_make_key
from spinsky.lab.commands.serve import serve
from support.archived_runs import Run
from support.servers import LOOPBACK, SPINSKY, UNDER_WINE, free_port, server


def test_a_scan_is_shared_as_it_runs_on_loopback_with_a_key_that_is_never_shown(tmp_path):
    port, key_file, log = free_port(), tmp_path / "key", tmp_path / "log"
    url = f"http://{LOOPBACK}:{port}"
    command = [*SPINSKY, "serve", "--archive", tmp_path, "--port", port, "--key-file", key_file]
    with (
        log.open("w") as output,
        server(command, port, stdout=output, stderr=subprocess.STDOUT) as process,
        Archive(tmp_path) as archive,
    ):
        if not UNDER_WINE:  # It lists no process's connections.
            assert {link.laddr.ip for link in psutil.Process(process.pid).net_connections()} == {
                LOOPBACK
            }
        listing, key = f"{url}/api/v1/search/", key_file.read_text()
        assert httpx2.get(listing, timeout=60).status_code == 401
        for path in ("api/graphql", "docs", "openapi.json", "ui/", "", "custom/spinsky/a/notes"):
            for method in ("GET", "POST", "PUT"):
                answer = httpx2.request(method, f"{url}/{path}?api_key=é", timeout=60)
                assert answer.status_code == 401
        assert not httpx2.get(listing, params={"api_key": key}, timeout=60).is_error

        run = Run(archive.write).event(x=0.5)
        read_key = (tmp_path / "key_read_only").read_text()
        new = {"id": "new", "structure_family": "container", "metadata": {}, "data_sources": []}
        for method, path, body in (
            ("POST", "api/v1/metadata/", new),
            ("PUT", f"custom/spinsky/{run.uid}/notes", {"sample": "D8"}),
            ("DELETE", "api/v1/metadata/new", None),
        ):
            for offered, status in (read_key, 401), (key, 200):
                given = {"params": {"api_key": offered}, "json": body, "timeout": 60}
                assert httpx2.request(method, f"{url}/{path}", **given).status_code == status
        remote = from_uri(url, api_key=read_key)
        with closing(remote.context):
            assert archive.find(remote[-1])["primary"]["x"][:].tolist() == [0.5]
            run.event(x=1.5).stop()
            assert archive.find(remote[-1])["primary"]["x"][:].tolist() == [0.5, 1.5]
    assert url in log.read_text()
    assert key not in log.read_text() and read_key not in log.read_text()
    assert os.name != "posix" or key_file.stat().st_mode & 0o077 == 0


def test_a_key_in_a_folder_that_cannot_be_written_is_served_alone(tmp_path):
    (key_file := tmp_path / "key").write_text(key := "k" * 16)
    Archive(tmp_path).close()
    with (
        mock.patch("spinsky.archive.serving.server.serve_archive") as serving,
        mock.patch("pathlib.Path.touch", side_effect=PermissionError),
    ):
        serve(key_file=key_file, archive=tmp_path)
    assert serving.call_args.args[3] == [key]


def test_a_weak_key_is_refused(tmp_path):
    (tmp_path / "key").write_text("secret")
    with pytest.raises(ValueError, match="16 or more"):
        read_or_make_key(tmp_path / "key")

"""./dev remote, against an sshd on loopback whose NPU is the stand-in."""

import fcntl
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from support import ROOT, STAND_IN, needs_stand_in, run, save_model

sys.path.append(str(ROOT / "scripts"))
import remote

SSHD = shutil.which("sshd", path=os.environ["PATH"] + ":/usr/sbin")
pytestmark = [needs_stand_in, pytest.mark.skipif(not SSHD, reason="sshd is not installed")]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Host:
    """An sshd with keys, a lock and a temporary folder of its own."""

    def __init__(self, folder):
        self.lock, self.temporary = folder / "lock", folder / "tmp"
        self.config = folder / "ssh_config"
        self.temporary.mkdir()
        for key in ("host", "user"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        (folder / "known_hosts").write_text("npu " + (folder / "host.pub").read_text())
        self.config.write_text(f"""
            HostName 127.0.0.1
            Port {port}
            HostKeyAlias npu
            IdentityFile {folder}/user
            IdentityAgent none
            UserKnownHostsFile {folder}/known_hosts""")
        (folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            AuthenticationMethods publickey
            PidFile {folder}/pid
            StrictModes no
            SetEnv HOME={folder} TMPDIR={self.temporary}""")
        if os.getuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # Its service would make this.
        self.server = subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "sshd_config"])
        wait_until(lambda: (folder / "pid").exists() or self.server.poll() is not None)

    def is_reserved(self):
        folder = os.open(self.lock, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(folder)
        return False

    def assert_released(self):
        # The job's processes hold the lock too, so this also shows that none is left.
        wait_until(lambda: not self.is_reserved())
        assert [*self.temporary.iterdir(), *self.lock.iterdir()] == []

    def arguments(self, results):
        return ["npu", "--ssh-config", self.config, "--lock", self.lock, "--results", results]


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    host = Host(tmp_path_factory.mktemp("host"))
    yield host
    host.server.terminate()
    host.server.wait()


def test_everything_runs_on_the_host(host, tmp_path):
    for name in remote.EXAMPLES.values():
        inputs = save_model(tmp_path / f"{name}.onnx")
        np.savez(tmp_path / f"{name}.npz", **inputs)
    results = tmp_path / "results"
    flags = ["--models", tmp_path, "--launcher", shlex.join(map(str, STAND_IN))]
    run(sys.executable, remote.__file__, *host.arguments(results), *flags)
    host.assert_released()
    steps = ["self-test", "check-tests", "session-tests", "tensor-tests", *remote.EXAMPLES]
    assert (results / "summary.txt").read_text().splitlines() == [f"PASS  {s}" for s in steps]
    assert "[       OK ] StandInTest." in (results / "session-tests.log").read_text()
    assert json.loads((results / "self-test.json").read_text())["verdict"].startswith("PASSED")
    assert "ok      XRT" in (results / "doctor.log").read_text()
    for name in remote.EXAMPLES:
        report = json.loads((results / f"{name}.json").read_text())
        assert report["device"] == "npu:0" and report["comparisons"][0]["passed"]


# The client with other steps in place of the real ones, which take seconds to prepare.
CLIENT = """
import sys, remote
script = sys.argv.pop(1)
remote.prepare = lambda *_: {"first": ["echo", "done"], "second": ["sh", "-c", script]}
sys.exit(remote.main())
"""


def start(host, results, script, *flags):
    return subprocess.Popen(
        [sys.executable, "-c", CLIENT, script, *host.arguments(results), *flags],
        cwd=ROOT / "scripts",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(client, status):
    printed = client.communicate(timeout=120)[0]
    assert client.returncode == status, printed
    return printed


def start_a_long_job(host, folder):
    client = start(host, folder / "results", f"touch '{folder}/started'; sleep 300")
    wait_until((folder / "started").exists)
    assert host.is_reserved()
    return client


def test_a_failure_brings_back_its_log(host, tmp_path):
    assert "FAIL  second" in finish(start(host, tmp_path / "results", "echo why; exit 3"), 1)
    host.assert_released()
    assert (tmp_path / "results/second.log").read_text() == "why\n"


def test_a_second_client_is_refused_until_ctrl_c(host, tmp_path):
    client = start_a_long_job(host, tmp_path)
    printed = finish(start(host, tmp_path / "other", "true"), 75)
    assert f"@{socket.gethostname()} until 2" in printed
    assert host.is_reserved() and (host.lock / "holder").exists()

    patient = start(host, tmp_path / "other", "true", "--wait", "100")
    os.killpg(client.pid, signal.SIGINT)
    finish(client, 130)
    assert (tmp_path / "results/first.log").read_text() == "done\n"
    finish(patient, 0)
    host.assert_released()


def test_a_killed_client_releases(host, tmp_path):
    client = start_a_long_job(host, tmp_path)
    client.kill()
    finish(client, -signal.SIGKILL)
    host.assert_released()


def test_the_lease_expires(host, tmp_path):
    client = start(host, tmp_path / "results", "trap '' TERM; sleep 300", "--lease", "1")
    assert "lease of 1 s ran out" in finish(client, 1)
    host.assert_released()


def test_a_refused_login(host, tmp_path):
    config = tmp_path / "config"
    config.write_text("PubkeyAuthentication no\n" + host.config.read_text())
    client = start(host, tmp_path / "results", "true", "--ssh-config", config)
    assert "could not log in" in finish(client, 1)
    assert not (tmp_path / "results").exists()


def test_earlier_results_are_kept(host, tmp_path):
    assert "needs a new folder" in finish(start(host, tmp_path, "true"), 2)

"""A scheduler and two workers, each on a host of its own, and a client that cannot see the data."""

import re
from contextlib import ExitStack

import pytest

from tests.processes import running
from tests.secured import BIN

HOSTS = {"scheduler": "192.0.2.2", "first": "192.0.2.3", "second": "192.0.2.4"}
ADDRESS = f"tls://{HOSTS['scheduler']}:8786"
CONNECT = f"""
import os, sys
from distributed import Client

assert not os.path.exists(sys.argv[1])
client = Client("{ADDRESS}")
client.wait_for_workers(2, 300)
"""


@pytest.fixture
def network(run):
    """Network namespaces on one bridge, where this process is the client's host."""
    commands = ["link add lan type bridge", "address add 192.0.2.1/24 dev lan", "link set lan up"]
    for name, address in HOSTS.items():
        commands += [
            f"netns add {name}",
            f"link add name {name} type veth peer name eth0 netns {name}",
            f"link set dev {name} master lan up",
            f"-n {name} address add {address}/24 dev eth0",
            f"-n {name} link set eth0 up",
            f"-n {name} link set lo up",
        ]
    for command in commands:
        run("ip", *command.split())
    yield
    for name in HOSTS:
        run("ip", "netns", "delete", name)
    run("ip", "link", "delete", "lan")


@pytest.mark.usefixtures("network")
def test_a_study_on_several_hosts(run, env, study, tmp_path):
    data, script = study
    data.to_zarr(tmp_path / "volume/data.zarr")
    (mount := tmp_path / "mount").mkdir()
    mounted = ["sh", "-c", 'mount --bind volume mount && exec "$@"', "sh"]

    with ExitStack() as stack:

        def start(host, *command):  # `ip netns exec` also gives the command mounts of its own.
            command = ["ip", "netns", "exec", host, *command]
            return stack.enter_context(
                running(command, tmp_path / f"{host}.log", env, cwd=tmp_path)
            )

        start("scheduler", BIN / "scheduler", "--host", HOSTS["scheduler"]).said("Scheduler at")
        for host in ("first", "second"):
            start(host, *mounted, BIN / "worker", ADDRESS)
        run(BIN / "secure", "python", "-c", CONNECT + script, mount / "data.zarr")

        for host, address in HOSTS.items():
            sockets = run("ip", "netns", "exec", host, "ss", "--listening", "--tcp", "-nH")
            listening = {line.split()[3] for line in sockets.splitlines()}
            log = (tmp_path / f"{host}.log").read_text()
            secured = set(re.findall(rf"tls://{address}:(\d+)", log))
            exposed = (end for end in listening if not end.startswith("127.0.0.1:"))
            assert {end.rpartition(":")[2] for end in exposed} == secured

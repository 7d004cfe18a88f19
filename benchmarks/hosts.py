"""Two hosts on this machine: network namespaces joined by a virtual cable. Needs root and iproute2."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

ADDRESSES = ("10.77.0.1", "10.77.0.2")


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def two_hosts():
    hosts = [f"lookonce-{os.getpid()}-{node}" for node in range(2)]
    with ExitStack() as stack:
        for host in hosts:
            ip(f"netns add {host}")
            stack.callback(ip, f"netns delete {host}")
        ip(f"link add cable netns {hosts[0]} type veth peer name cable netns {hosts[1]}")
        for host, address in zip(hosts, ADDRESSES, strict=True):
            for setting in (f"address add {address}/24 dev cable", "link set cable up", "link set lo up"):
                ip(f"-n {host} {setting}")
        yield hosts


def torchrun(hosts, node, arguments):
    """The command that runs one node of `lookonce train`."""
    meeting = ["--nnodes=2", f"--node-rank={node}", f"--master-addr={ADDRESSES[0]}", "--master-port=29500"]
    launcher = [sys.executable, "-m", "torch.distributed.run", *meeting]
    return [
        "ip",
        "netns",
        "exec",
        hosts[node],
        "env",
        "GLOO_SOCKET_IFNAME=cable",
        *launcher,
        "-m",
        "lookonce",
        "train",
        *arguments,
    ]

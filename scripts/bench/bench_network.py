"""The cost of the network filter, against a server on a second test host."""

import shutil
import statistics
from pathlib import Path

from harness import ROUNDS, Comparison

SPEED_TARGET = 0.6
ADDED_TARGET = 0.0005

# Each command gets a new pair of hosts, with no route out. The server dies with the command.
TWO_HOSTS = """
ip link set dev lo up
touch ../far-host
unshare --net=../far-host true
nsenter --net=../far-host sh -ec '
    ip link add name far type veth peer name near netns 1
    ip address add 192.0.2.10/24 dev far
    ip link set dev far up'
ip address add 192.0.2.1/24 dev near
ip link set dev near up
echo '192.0.2.10 server.test' >../hosts
mount --bind ../hosts /etc/hosts
nsenter --net=../far-host python3 network_load.py serve
"$@"
"""


def measure(host):
    shutil.copy(Path(__file__).with_name("network_load.py"), host.project)
    profile = host.home / "bench.toml"
    profile.write_text('extends = "default"\nnetwork.allow = ["server.test:8080"]\n')
    box = [host.boxrun, "-p", str(profile), "--net", "allowlist", "--"]

    def compare(load):
        """The load's median time with no box, then in one without and with the proxy."""
        ways = [([], "direct"), (box, "direct"), (box, "proxy")]
        samples = [[] for _ in ways]
        for _ in range(ROUNDS):
            for times, (prefix, route) in zip(samples, ways):
                command = [*prefix, "python3", "network_load.py", load, route]
                times.append(float(host.run(*command, network=TWO_HOSTS)))
        direct, *boxed = map(statistics.median, samples)
        return [(route, time, direct) for route, time in zip(("transparent", "proxy"), boxed)]

    for route, time, direct in compare("download"):
        yield Comparison(f"1 GiB download, {route}", time, "direct", direct, 1 / SPEED_TARGET)
    for route, time, direct in compare("connection"):
        yield Comparison(f"added to a connection, {route}", time - direct, "limit", ADDED_TARGET, 1)
    for route, time, direct in compare("streams"):
        yield Comparison(f"1,000 checked streams, {route}", time, "direct", direct)

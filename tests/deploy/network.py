"""Hosts in network namespaces, on one bridge that has no way out."""

import contextlib
import ipaddress
import itertools
import os
import subprocess

HOSTS_BYTES = 2048
IPV4, IPV6 = ipaddress.ip_network("192.0.2.0/24"), ipaddress.ip_network("2001:db8::/64")


def ip(line):
    subprocess.run(["ip", *line.split()], check=True)


class Network:
    def __init__(self, lab, subnet=IPV4):
        self.subnet = subnet
        self.lab, self.numbers, self.names_by_address, self.is_cached = lab, itertools.count(2), {}, False
        self.hosts_path, self.host_conf_path = lab.folder / "hosts", lab.folder / "host.conf"
        self.hosts_path.touch()
        self.host_conf_path.write_text("multi on\n")
        self.node = self._add_namespace("node")
        ip(f"-n {self.node} link add switch up type bridge")
        self._add_address(self.node, "switch", 1)

    def _add_address(self, namespace, device, number):
        address = str(self.subnet[number])
        # An IPv6 address is unusable while the kernel looks for a duplicate.
        flags = "nodad" if self.subnet.version == 6 else ""
        ip(f"-n {namespace} address add {address}/{self.subnet.prefixlen} dev {device} {flags}")
        return address

    def _add_namespace(self, suffix):
        namespace = f"jobstream-{os.getpid()}-{suffix}"
        ip(f"netns add {namespace}")
        self.lab.callback(ip, f"netns delete {namespace}")
        ip(f"-n {namespace} link set lo up")
        return namespace

    def add_host(self, names):
        """Returns its namespace and address. As with a pod, a name that comes back has a new address."""
        number = next(self.numbers)
        namespace = self._add_namespace(number)
        ip(f"-n {self.node} link add port{number} up master switch type veth peer eth0 netns {namespace}")
        address = self._add_address(namespace, "eth0", number)
        ip(f"-n {namespace} link set eth0 up")
        self.names_by_address[address] = names
        self._publish_names()
        return namespace, address

    def remove_host(self, namespace, address):
        ip(f"-n {namespace} link delete eth0")
        del self.names_by_address[address]
        self._publish_names()

    def _publish_names(self):
        if self.is_cached:
            return
        text = "".join(f"{address} {' '.join(names)}\n" for address, names in self.names_by_address.items())
        # In place, because containers have this very file mounted, and padded so that they never see it empty.
        with self.hosts_path.open("r+") as hosts:
            hosts.write(text.ljust(HOSTS_BYTES, "\n"))

    @contextlib.contextmanager
    def cached_names(self):
        """Names keep their old addresses until it ends, as in a DNS cache."""
        self.is_cached = True
        yield
        self.is_cached = False
        self._publish_names()

    def get(self, address, port, path):
        """The body of a good answer to the node, or None."""
        url = f"http://[{address}]:{port}{path}" if self.subnet.version == 6 else f"http://{address}:{port}{path}"
        command = ["ip", "netns", "exec", self.node, "curl", "--fail", "--noproxy", "*", "--max-time", "2", url]
        result = subprocess.run(command, capture_output=True, text=True)
        return result.stdout if result.returncode == 0 else None

    @contextlib.contextmanager
    def partition(self, pod, others):
        """Silently drops all packets between `pod` and `others`."""
        nft = ["ip", "netns", "exec", pod.namespace, "nft", "--file", "-"]
        addresses = ", ".join(other.address for other in others)
        family = "ip6" if self.subnet.version == 6 else "ip"
        rules = f"""table inet partition {{
            chain input {{ type filter hook input priority 0; {family} saddr {{ {addresses} }} drop; }}
            chain output {{ type filter hook output priority 0; {family} daddr {{ {addresses} }} drop; }}
        }}"""
        subprocess.run(nft, input=rules, text=True, check=True)
        yield
        subprocess.run(nft, input="delete table inet partition", text=True, check=True)

"""Usage: network_load.py serve | network_load.py LOAD direct|proxy

The two ends of the network benchmark. `serve` returns once a server is listening in the
background. A load prints the seconds that it took, and fails if a byte is wrong or missing.
"""

import asyncio
import os
import resource
import socket
import statistics
import subprocess
import sys
import time
from urllib.parse import urlsplit

NAME, PORT = "server.test", 8080
BLOCK, BLOCKS = 4 << 20, 256
STREAMS, STREAM_BYTES = 1000, 128 << 10
CONNECTIONS = 1000
END = b"\r\n\r\n"


def request(path):
    return f"GET {path} HTTP/1.1\r\nHost: {NAME}:{PORT}\r\n\r\n".encode()


def read_head(stream):
    head = b""
    while not head.endswith(END):
        data = stream.recv(4096)
        assert data, f"cut off after {head}"
        head += data
    return head


async def echo(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()


async def serve_echo(first, listener):
    """Echoes `first`, and every later stream."""
    server = await asyncio.start_server(echo, sock=listener, backlog=4096)
    await echo(*await asyncio.open_connection(sock=first))
    await server.serve_forever()


def serve():
    listener = socket.create_server(("", PORT), backlog=4096)
    if os.fork():
        return
    os.close(1)
    block = os.memfd_create("block")
    os.write(block, os.urandom(BLOCK))
    while True:
        with listener.accept()[0] as client:
            if client.recv(1, socket.MSG_PEEK) == b"\0":
                return asyncio.run(serve_echo(client, listener))
            blocks = BLOCKS if b"/large" in read_head(client) else 0
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d" % (blocks * BLOCK) + END)
            for _ in range(blocks):
                sent = 0
                while sent < BLOCK:
                    sent += os.sendfile(client.fileno(), block, sent, BLOCK - sent)
            if blocks:
                client.recv(1)  # The client closes first, or sandbox-runtime drops the last bytes.


def dialler(route):
    """A function that opens a stream to the server. The name is looked up once, beforehand."""
    proxy = urlsplit(os.environ["HTTPS_PROXY"]) if route == "proxy" else None
    name, port = (proxy.hostname, proxy.port) if proxy else (NAME, PORT)
    address = socket.gethostbyname(name), port

    def dial():
        stream = socket.socket()
        stream.connect(address)
        if proxy:
            stream.sendall(f"CONNECT {NAME}:{PORT} HTTP/1.1".encode() + END)
            assert b" 200 " in read_head(stream)
        return stream

    return dial


def download(route):
    options = ["--proxytunnel"] if route == "proxy" else ["--noproxy", "*"]
    report = ["-o", "/dev/null", "-w", "%{size_download} %{time_total}"]
    curl = ["curl", "-fsS", *options, *report, f"http://{NAME}:{PORT}/large"]
    size, seconds = subprocess.check_output(curl).split()
    assert int(size) == BLOCK * BLOCKS
    return float(seconds)


def connection(route):
    dial = dialler(route)
    times = []
    for _ in range(CONNECTIONS):
        start = time.perf_counter()
        with dial() as stream:
            stream.sendall(request("/"))
            assert b" 200 " in read_head(stream)
            times.append(time.perf_counter() - start)
    return statistics.median(times)


async def check_echo(stream, payload):
    reader, writer = await asyncio.open_connection(sock=stream)
    writer.write(payload)
    writer.write_eof()
    assert await reader.read() == payload, "a stream came back changed"
    writer.close()


def streams(route):
    dial = dialler(route)
    payloads = [os.urandom(STREAM_BYTES) for _ in range(STREAMS)]
    start = time.perf_counter()
    # An echo on each shows that all are open from end to end before any is used.
    opened = []
    for _ in payloads:
        opened.append(dial())
        opened[-1].sendall(b"\0")
        assert opened[-1].recv(1) == b"\0"

    async def check_all():
        await asyncio.gather(*map(check_echo, opened, payloads))

    asyncio.run(check_all())
    return time.perf_counter() - start


if __name__ == "__main__":
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if sys.argv[1] == "serve":
        serve()
    else:
        load = {"download": download, "connection": connection, "streams": streams}[sys.argv[1]]
        print(load(sys.argv[2]))

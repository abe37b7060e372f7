"""As much of a NATS client as an engine needs: no TLS, and no reconnecting."""

import asyncio
import itertools
import json
import urllib.parse
from contextlib import contextmanager
from typing import NamedTuple


class Message(NamedTuple):
    reply: str
    status: str  # such as "408", from the server itself
    headers: dict
    body: bytes


class Connection:
    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self.queues, self.sids = {}, itertools.count()

    @classmethod
    async def open(cls, url):
        url = urllib.parse.urlsplit(url)
        reader, writer = await asyncio.open_connection(url.hostname, url.port or 4222)
        await reader.readline()  # the server's INFO
        options = {"verbose": False, "headers": True, "no_responders": True}
        if url.password:
            options |= {"user": url.username, "pass": urllib.parse.unquote(url.password)}
        elif url.username:
            options["auth_token"] = urllib.parse.unquote(url.username)
        writer.write(f"CONNECT {json.dumps(options)}\r\n".encode())
        return cls(reader, writer)

    def publish(self, subject, body, reply=""):
        self.writer.write(f"PUB {subject} {reply} {len(body)}\r\n".encode() + body + b"\r\n")

    @contextmanager
    def subscribe(self, subject):
        """Gives a queue of the subject's messages."""
        sid = str(next(self.sids))
        self.queues[sid] = asyncio.Queue()
        self.writer.write(f"SUB {subject} {sid}\r\n".encode())
        try:
            yield self.queues[sid]
        finally:
            del self.queues[sid]
            self.writer.write(f"UNSUB {sid}\r\n".encode())

    async def receive(self):
        """Fills the queues, and raises when the connection ends."""
        while line := (await self.reader.readline()).decode():
            verb, *words = line.split()
            if verb == "PING":
                self.writer.write(b"PONG\r\n")
            elif verb == "-ERR":
                raise ConnectionError("the bus says " + " ".join(words))
            elif verb in ("MSG", "HMSG"):
                size = int(words.pop())
                head_size = int(words.pop()) if verb == "HMSG" else 0
                _subject, sid, *reply = words
                data = await self.reader.readexactly(size + 2)
                first, *lines = data[:head_size].decode().split("\r\n")
                headers = dict(line.split(":", 1) for line in lines if line)
                status = first.removeprefix("NATS/1.0").strip()[:3]
                if sid in self.queues:
                    self.queues[sid].put_nowait(Message("".join(reply), status, headers, data[head_size:size]))
        raise ConnectionError("the bus has closed the connection")

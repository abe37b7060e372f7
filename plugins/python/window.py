"""An example engine: it shows the latest entries that fit, and leaves compaction to the host.

It follows docs/reference/protocol.md, and needs only Python 3.11. To stay short it has no TLS,
fetches the whole context for each prompt, stops a cancelled call only at its deadline, and exits when
it loses the bus. As a command in the config file, it is then started again.
"""

import asyncio
import json
import os
import sys
import time
import uuid
from contextlib import suppress

from bare_nats import Connection

ID = "pywindow"
INFO = {
    "id": ID,
    "name": "Sliding window in Python",
    "transcriptSemantics": {
        "currentTurnFence": "before-current-turn-entry-v1",
        "turnAdvancementIdempotency": "atomic-idempotent-v1",
    },
}

# The engine. Each method gets the call, its parameters, and a function that asks the host.

committed = set()  # an engine that stores turns keeps these keys with them, on disk


async def ingest(call, params, ask):
    return {}


async def assemble(call, params, ask):
    length, entries = call["context"]["length"], []
    while len(entries) < length:
        entries += (await ask("context", {"from": len(entries)}))["entries"]
    start, shown, tokens = length, 0, 0
    for i in reversed(range(length)):
        tokens += entries[i].get("tokens", 0)
        if tokens > params["tokenBudget"]:
            break
        if entries[i]["message"]["role"] != "toolResult":  # a result stays with its call
            start, shown = i, tokens
    ranges = [{"from": start, "count": length - start}] if start < length else []
    return {"messages": ranges, "estimatedTokens": shown}


async def compact(call, params, ask):
    return await ask("compact", params)


async def commit_turn(call, params, ask):
    status = "duplicate" if params["advancementKey"] in committed else "committed"
    committed.add(params["advancementKey"])
    return {"status": status}


METHODS = {"ingest": ingest, "assemble": assemble, "compact": compact, "commitTurn": commit_turn}
POINTS = ["ingest", "assemble", "compact", "commit-turn"]

# The worker, which is the same for any engine.


class HostError(Exception):
    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error.get("code", "")


class Worker:
    def __init__(self, bus, tasks):
        self.bus, self.tasks = bus, tasks
        self.clock_lead = 0  # in seconds, over the host's

    async def request(self, subject, body):
        inbox, parts = f"_INBOX.{ID}.{uuid.uuid4().hex}", []
        with self.bus.subscribe(inbox) as responses:
            self.bus.publish(subject, json.dumps(body).encode(), inbox)
            while not parts or "Pipeline-More" in parts[-1].headers:
                parts.append(await responses.get())
        if parts[0].status:
            raise HostError({"code": "lease_ended", "message": "no host is there"})
        response = json.loads(b"".join(part.body for part in parts))
        if "error" in response:
            raise HostError(response["error"])
        return response["result"]

    async def send_heartbeats(self):
        heartbeat = {"v": 1, "worker": uuid.uuid4().hex, "info": INFO, "methods": list(METHODS)}
        unpulled = list(POINTS)
        with self.bus.subscribe("pipeline.rollcall") as roll_calls:
            while True:
                try:
                    async with asyncio.timeout(1):
                        welcome = await self.request(f"pipeline.worker.{ID}", heartbeat)
                        self.clock_lead = time.time() - welcome["time"] / 1000
                        while unpulled:
                            self.tasks.create_task(self.pull(unpulled.pop()))
                        await roll_calls.get()
                except TimeoutError:
                    pass
                except HostError as error:
                    if error.code != "lease_ended":  # the worker is refused
                        raise
                    await asyncio.sleep(1)

    async def pull(self, point):
        inbox = f"_INBOX.{ID}.{uuid.uuid4().hex}"
        subject = f"$JS.API.CONSUMER.MSG.NEXT.PIPELINE_CALLS.{ID}_{point}"
        with self.bus.subscribe(inbox) as calls:
            while True:
                self.bus.publish(subject, b'{"batch": 1, "expires": 1000000000}', inbox)
                with suppress(TimeoutError):
                    message = await asyncio.wait_for(calls.get(), 2)
                    if not message.status:
                        self.tasks.create_task(self.serve(message))
                    elif message.status != "408":
                        await asyncio.sleep(1)

    async def serve(self, message):
        call = json.loads(message.body)
        deadline = call["deadline"] / 1000 + self.clock_lead
        work = asyncio.create_task(self.answer(call))
        while not work.done() and time.time() < deadline:
            self.bus.publish(message.reply, b"+WPI")
            await asyncio.wait([work], timeout=0.75)
        work.cancel()
        self.bus.publish(message.reply, b"+ACK")

    async def answer(self, call):
        def ask(op, body):
            return self.request(f"{call['host']}.{op}", body)

        try:
            params = call.get("params") or await ask("params", {})
            answer = {"result": await METHODS[call["method"]](call, params, ask)}
        except HostError as error:
            answer = {"error": {"code": error.code, "message": str(error)}}
        except Exception as error:
            answer = {"error": {"message": repr(error)}}
        self.bus.publish(f"{call['host']}.result", json.dumps(answer).encode())


async def main():
    bus = await Connection.open(os.environ.get("PIPELINE_BUS_URL", "nats://127.0.0.1:4222"))
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(bus.receive())
        tasks.create_task(Worker(bus, tasks).send_heartbeats())


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except* (OSError, HostError) as errors:
        sys.exit(f"{ID}: {errors.exceptions[0]}")
    except* KeyboardInterrupt:
        pass

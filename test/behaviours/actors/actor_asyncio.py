"""Carries out the commands of commands_test.go with the Python library's API for asyncio."""

import asyncio
import json
import sys
import time
from collections.abc import Coroutine
from typing import Any

import lines
import ramify
from lines import Line


class Actor:
    client: ramify.Client

    def __init__(self) -> None:
        self.named: dict[int, object] = {}
        self.files = lines.Files()

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while line := await asyncio.to_thread(sys.stdin.readline):
                c = json.loads(line)
                tasks.create_task(self.answer(c, self.begin_puts(c, tasks) if c["op"] == "put" else self.do(c)))

    async def answer(self, c: Line, doing: Coroutine[Any, Any, Line | None]) -> None:
        try:
            lines.answer(c, await doing)
        except ramify.Error as error:
            lines.answer(c, lines.failure(error))

    def begin_puts(self, c: Line, tasks: asyncio.TaskGroup) -> Coroutine[Any, Any, Line]:
        """Start a task for each message now, so that those of the next command follow them."""

        async def put(message: Line) -> Line:
            try:
                return lines.outcome(await self.client.put(c["queue"], **lines.arguments(message)))
            except ramify.Error as error:
                return lines.failure(error)

        puts = [tasks.create_task(put(message)) for message in c["messages"]]

        async def outcomes() -> Line:
            return {"outcomes": await asyncio.gather(*puts)}

        return outcomes()

    async def load(self, path: str) -> str:
        return await asyncio.to_thread(self.files.load, path)

    async def do(self, c: Line) -> Line | None:
        match self.named.get(c["on"]), c["op"]:
            case None, _:
                return await self.use_client(c)
            case ((ramify.Consumer() | ramify.Subscriber()) as receiver, "next"):
                received = self.named[c["id"]] = await receiver.get()
                return {"message": received and lines.describe(received)}
            case ramify.Consumer() as consumer, _:
                await use_consumer(consumer, c)
            case ((ramify.Delivery() | ramify.Event()) as request, "reply"):
                await request.reply(**lines.arguments(c["message"]))
            case ramify.Delivery() as d, _:
                await settle(d, c)
            case ramify.Table() as table, "entries":
                return {"live": table.live, "messages": [lines.describe(m) for m in table.entries()]}
            case ramify.Cache() as cache, "get":
                before = self.files.loads
                return {"text": await cache.get(c["key"]), "loaded": self.files.loads > before}
            case ramify.Cache() as cache, "invalidate":
                await cache.invalidate(c["key"])
        return None

    async def use_client(self, c: Line) -> Line | None:
        queue = c["queue"]
        match c["op"]:
            case "connect":
                self.client = await ramify.connect(c["token"], servers=c["servers"])
            case "consume":
                self.named[c["id"]] = await self.client.consume(queue, **lines.consumer_options(c))
            case "listen":
                self.named[c["id"]] = await self.client.listen(queue, topic=c["topic"], from_=c["from"] or None)
            case "table":
                self.named[c["id"]] = await self.client.table(queue, topic=c["topic"], coherent=c["coherent"])
            case "cache":
                self.named[c["id"]] = await self.client.cache(queue, self.load)
            case "request":
                return {"message": lines.describe(await self.client.request(queue, timeout=None, **lines.arguments(c["message"])))}
            case "replies":
                async for reply in self.client.replies(queue, timeout=None, **lines.arguments(c["message"])):
                    lines.answer(c, {"message": lines.describe(reply)})
        return None


async def use_consumer(consumer: ramify.Consumer, c: Line) -> None:
    match c["op"]:
        case "work":
            async for d in consumer:
                lines.answer(c, {"message": lines.describe(d)})
                time.sleep(lines.seconds_to_block(d))  # It is meant to block the event loop.
                await d.ack()
        case "priority":
            await consumer.set_priority(c["priority"])
        case "pause":
            await consumer.pause()
        case "resume":
            await consumer.resume()
        case "close":
            await consumer.close()


async def settle(d: ramify.Delivery, c: Line) -> None:
    match c["op"]:
        case "ack":
            await d.ack(wait=True)
        case "release":
            await d.release(c["delay"] / 1000 or None, c["reason"])
        case "reject":
            await d.reject(c["reason"])
        case "return":
            await d.give_back()
        case "extend":
            await d.extend()


asyncio.run(Actor().serve())

"""Carries out the commands of commands_test.go with the Python library's API for threads, each in a thread of its own."""

import json
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

import lines
import ramify
from lines import Line
from ramify import sync


class Actor:
    client: sync.Client

    def __init__(self) -> None:
        self.named: dict[int, object] = {}
        self.files = lines.Files()

    def serve(self) -> None:
        for line in sys.stdin:
            c = json.loads(line)
            doing = self.begin_puts(c) if c["op"] == "put" else partial(self.do, c)
            threading.Thread(target=self.answer, args=(c, doing), daemon=True).start()

    def answer(self, c: Line, doing: Callable[[], Line | None]) -> None:
        try:
            lines.answer(c, doing())
        except ramify.Error as error:
            lines.answer(c, lines.failure(error))

    def begin_puts(self, c: Line) -> Callable[[], Line]:
        """Hand all messages over now, so that those of the next command follow them."""

        def outcome(pending: sync.Pending) -> Line:
            try:
                return lines.outcome(pending.wait())
            except ramify.Error as error:
                return lines.failure(error)

        puts = [self.client.put_async(c["queue"], **lines.arguments(message)) for message in c["messages"]]
        return lambda: {"outcomes": [outcome(pending) for pending in puts]}

    def do(self, c: Line) -> Line | None:
        match self.named.get(c["on"]), c["op"]:
            case None, _:
                return self.use_client(c)
            case ((sync.Consumer() | sync.Subscriber()) as receiver, "next"):
                received = self.named[c["id"]] = receiver.get()
                return {"message": received and lines.describe(received)}
            case sync.Consumer() as consumer, _:
                use_consumer(consumer, c)
            case ((sync.Delivery() | sync.Event()) as request, "reply"):
                request.reply(**lines.arguments(c["message"]))
            case sync.Delivery() as d, _:
                settle(d, c)
            case sync.Table() as table, "entries":
                return {"live": table.live, "messages": [lines.describe(m) for m in table.entries()]}
            case sync.Cache() as cache, "get":
                before = self.files.loads
                return {"text": cache.get(c["key"]), "loaded": self.files.loads > before}
            case sync.Cache() as cache, "invalidate":
                cache.invalidate(c["key"])
        return None

    def use_client(self, c: Line) -> Line | None:
        queue = c["queue"]
        match c["op"]:
            case "connect":
                self.client = sync.connect(c["token"], servers=c["servers"])
            case "consume":
                self.named[c["id"]] = self.client.consume(queue, **lines.consumer_options(c))
            case "listen":
                self.named[c["id"]] = self.client.listen(queue, topic=c["topic"], from_=c["from"] or None)
            case "table":
                self.named[c["id"]] = self.client.table(queue, topic=c["topic"], coherent=c["coherent"])
            case "cache":
                self.named[c["id"]] = self.client.cache(queue, self.files.load)
            case "request":
                return {"message": lines.describe(self.client.request(queue, timeout=None, **lines.arguments(c["message"])))}
            case "replies":
                for reply in self.client.replies(queue, timeout=None, **lines.arguments(c["message"])):
                    lines.answer(c, {"message": lines.describe(reply)})
        return None


def use_consumer(consumer: sync.Consumer, c: Line) -> None:
    match c["op"]:
        case "work":
            for d in consumer:
                lines.answer(c, {"message": lines.describe(d)})
                time.sleep(lines.seconds_to_block(d))
                d.ack()
        case "priority":
            consumer.set_priority(c["priority"])
        case "pause":
            consumer.pause()
        case "resume":
            consumer.resume()
        case "close":
            consumer.close()


def settle(d: sync.Delivery, c: Line) -> None:
    match c["op"]:
        case "ack":
            d.ack(wait=True)
        case "release":
            d.release(c["delay"] / 1000 or None, c["reason"])
        case "reject":
            d.reject(c["reason"])
        case "return":
            d.give_back()
        case "extend":
            d.extend()


Actor().serve()

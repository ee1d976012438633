import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import Node

import ramify


@pytest.mark.parametrize("name", sorted(set(ramify.sync.__all__) - {"connect"}))
def test_both_apis_have_the_same_methods(name: str) -> None:
    def methods(kind: type) -> dict[str, object]:
        public = {name: getattr(kind, name) for name in dir(kind) if not name.startswith("_")}
        return {name: callable(each) and list(inspect.signature(each).parameters) for name, each in public.items()}

    assert methods(getattr(ramify.sync, name)) == methods(getattr(ramify, name))


def test_threads_share_a_client_and_a_consumer(node: Node, queue: str) -> None:
    with ThreadPoolExecutor(8) as pool, ramify.sync.connect(node.token) as c, c.consume(queue, limit=200) as consumer:

        def work() -> list[int]:
            got = []
            for d in consumer:
                got.append(int(d.body))
                d.ack()
            return got

        workers = [pool.submit(work) for _ in range(4)]
        list(pool.map(lambda n: c.put(queue, str(n)), range(200), timeout=30))
        assert sorted(n for worker in workers for n in worker.result(30)) == list(range(200))


def test_closing_commits_puts_ends_loops_and_leaves_no_thread(node: Node, queue: str) -> None:
    with ThreadPoolExecutor(1) as pool, ramify.sync.connect(node.token) as c:
        loop = pool.submit(list, c.listen("stream/" + queue))
        pending = [c.put_async(queue, bytes(100_000)) for _ in range(100)]
    assert loop.result(30) == []
    assert [each.wait(0).offset for each in pending] == list(range(100))
    for thread in threading.enumerate():
        if thread.name == "ramify":
            thread.join(10)
            assert not thread.is_alive()


def test_a_consumer_can_be_changed(node: Node, queue: str) -> None:
    with ramify.sync.connect(node.token) as c, c.consume(queue) as consumer:
        c.put(queue, topic="a")
        c.put(queue, topic="b")
        consumer.pause()
        assert consumer.get(0) is None
        with pytest.raises(ramify.BadFilter):
            consumer.set_filter(filter="((")
        consumer.set_filter("b")
        consumer.set_window(1)
        consumer.set_priority(3)
        consumer.resume()
        d = consumer.get(30)
        assert d
        assert (d.topic, d.attempt) == ("b", 1)


def test_replies_tables_and_caches_work_even_inside_an_event_loop(node: Node, queue: str) -> None:
    async def main() -> None:
        with ThreadPoolExecutor(1) as pool, ramify.sync.connect(node.token) as c:
            with pytest.raises(ramify.NoSubscribers):
                c.request("broadcast/" + queue)
            subscriber = c.listen("broadcast/" + queue)
            pool.submit(lambda: next(iter(subscriber)).reply("here"))
            assert [reply.text() for reply in c.replies("broadcast/" + queue)] == ["here"]

            table = c.table("state/" + queue, coherent=True)
            changes = table.changes()
            cache = c.cache("state/" + queue, lambda key: table.get(key=key))
            assert cache.get("k") is None
            c.put("state/" + queue, "v", key="k", wait_applied=True)
            assert next(changes).body == b"v"
            assert cache.get("k") is table.get(key="k")

    asyncio.run(main())

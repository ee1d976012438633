import asyncio
import contextlib
import time
from datetime import datetime, timedelta, timezone
from typing import Any

import pytest
from conftest import Node

import ramify


async def take(c: ramify.Client, queue: str, count: int) -> dict[str, int]:
    """Ack so many messages, and return the attempt of each."""
    attempts = {}
    async for d in c.consume(queue, limit=count):
        attempts[d.text()] = d.attempt
        await d.ack()
    return attempts


async def test_concurrent_puts_keep_their_order_around_one_that_is_refused(node: Node, queue: str) -> None:
    async with ramify.connect(node.token) as c:
        puts = [c.put(queue, str(n), key="k" * (2000 if n == 700 else 1)) for n in range(2000)]
        outcomes = await asyncio.gather(*puts, return_exceptions=True)
        assert isinstance(outcomes.pop(700), ramify.TooLarge)
        assert [receipt.offset for receipt in outcomes if isinstance(receipt, ramify.Receipt)] == list(range(1999))


async def test_a_message_keeps_all_its_parts(node: Node, queue: str) -> None:
    props: dict[str, ramify.Property] = {"low": -(2**63), "high": 2**63 - 1, "f": 1.0, "yes": True, "raw": b"\xff", "text": "é"}
    async with ramify.connect(node.token) as c, c.consume(queue) as consumer:
        receipt = await c.put(queue, bytes(range(256)), topic="a.b", key="\udcff", props=props, compress=True)
        first = await consumer.get()
        assert first
        assert receipt.time
        assert first.time == receipt.time
        assert abs(datetime.now(timezone.utc) - receipt.time) < timedelta(minutes=1)
        await c.put(queue, first, topic="c")
        d = await consumer.get()
        assert d
        assert (d.body, d.topic, d.key, d.props) == (bytes(range(256)), "c", "\udcff", props)
        assert {name: type(value) for name, value in d.props.items()} == {name: type(value) for name, value in props.items()}


async def test_a_schedule_is_checked_and_a_message_that_is_passed_on_is_due_at_once(node: Node, queue: str) -> None:
    now = datetime.now(timezone(timedelta(hours=5, minutes=30)))
    wrong: list[dict[str, Any]] = [
        *({"delay": delay} for delay in (-1, float("nan"), True, "5", timedelta(days=367))),
        *({"not_before": date} for date in (datetime.now(), time.time(), datetime.max.replace(tzinfo=timezone.utc))),
        {"not_before": now, "delay": 1},
    ]
    async with ramify.connect(node.token) as c, c.consume(queue) as consumer:
        for schedule in wrong:
            with pytest.raises(ramify.Invalid):
                await c.put(queue, **schedule)

        await c.put(queue, delay=timedelta(microseconds=1), not_before=None)
        d = await consumer.get()
        assert d
        assert d.time
        assert (d.offset, d.not_before) == (0, d.time + timedelta(milliseconds=1))
        await c.put("stream/" + queue, d)
        await c.put(queue, d)
        passed_on = await consumer.get()
        assert passed_on
        assert passed_on.not_before is None


async def test_an_error_has_a_class_and_a_code_and_ends_nothing_else(node: Node, queue: str) -> None:
    wrong: Any = {"a": [1]}
    async with ramify.connect(node.run("invite", "client", "--put", "priority", "--get", "priority,stream")) as c:
        cases: list[tuple[Any, type[ramify.Error], str]] = [
            (lambda: c.put("stream/" + queue), ramify.Forbidden, "forbidden"),
            (lambda: c.put(queue, wrong), ramify.Invalid, "invalid"),
            (lambda: c.put(queue, props=wrong), ramify.Invalid, "invalid"),
            (lambda: c.put(queue, props={"n": 2**63}), ramify.Invalid, "invalid"),
            (lambda: c.put(queue, bytes(20 << 20)), ramify.TooLarge, "too_large"),
            (lambda: c.consume(queue, filter="(("), ramify.BadFilter, "bad_filter"),
            (lambda: c.consume(queue, priority=wrong), ramify.Invalid, "invalid"),
            (lambda: c.table("stream/" + queue), ramify.WrongMode, "wrong_mode"),
            (lambda: c.request(queue, timeout=1), ramify.OutcomeUnknown, "outcome_unknown"),
        ]
        for call, kind, code in cases:
            with pytest.raises(kind) as raised:
                await call()
            assert raised.value.code == code
        await c.put_async("stream/" + queue)
        with pytest.raises(ramify.Forbidden):
            await c.flush()
        await c.put(queue)
    with pytest.raises(ramify.Closed):
        await c.put(queue)


async def test_a_cancelled_wait_takes_nothing(node: Node, queue: str) -> None:
    async with ramify.connect(node.token) as c, c.consume(queue) as consumer:
        await asyncio.gather(*(c.put(queue, str(n)) for n in range(300)))
        got: list[int] = []
        while len(got) < 300:
            getting = asyncio.create_task(consumer.get())
            await asyncio.sleep(0)
            getting.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                d = await getting
                assert d
                got.append(d.offset)
        assert got == list(range(300))


@pytest.mark.parametrize(("ending", "attempt"), [(ValueError, 2), (asyncio.CancelledError, 1)])
async def test_only_an_exception_costs_an_attempt_and_only_for_what_was_taken(
    ending: type[BaseException], attempt: int, node: Node, queue: str
) -> None:
    with pytest.raises(ending):
        async with ramify.connect(node.token) as c:
            await asyncio.gather(c.put(queue, "taken"), c.put(queue, "prefetched"))
            async for _ in c.consume(queue):
                raise ending
    async with ramify.connect(node.token) as c:
        assert await take(c, queue, 2) == {"taken": attempt, "prefetched": 1}


async def test_leaving_a_loop_gives_back_the_rest_and_lets_the_last_be_settled(node: Node, queue: str) -> None:
    async with ramify.connect(node.token) as c:
        await asyncio.gather(*(c.put(queue, body) for body in "abc"))
        async for d in c.consume(queue):  # noqa: B007
            break
        assert await take(c, queue, 2) == {"b": 1, "c": 1}
        await d.ack(wait=True)


async def test_what_a_loop_left_unsettled_is_released(node: Node, queue: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("ramify._consumer._LEFT_SECONDS", 0)
    async with ramify.connect(node.token) as c:
        await c.put(queue, "a")
        async for _ in c.consume(queue):
            break
        assert await take(c, queue, 1) == {"a": 2}


async def test_a_handler_that_blocks_the_loop_keeps_its_message(node: Node, queue: str) -> None:
    async with ramify.connect(node.token, timeout=1) as c:
        await c.put(queue)
        async for d in c.consume(queue, limit=1):
            time.sleep(2)
            await d.ack(wait=True)


async def test_a_delivery_learns_that_it_was_lost(node: Node, queue: str) -> None:
    async with ramify.connect(node.token) as c, c.consume(queue) as consumer:
        await c.put(queue)
        d = await consumer.get()
        assert d
        node.run("queue", "purge", queue, "--yes")
        assert await d.wait_lost()
        assert not await d.extend()
        with pytest.raises(ramify.NotHeld):
            await d.ack(wait=True)


async def test_a_subscriber_starts_at_any_kind_of_position(node: Node, queue: str) -> None:
    async with ramify.connect(node.token) as c:
        await c.put("stream/" + queue, "a")
        second = await c.put("stream/" + queue, "b")
        cases: list[tuple[Any, str]] = [(0, "ab"), (1, "b"), (timedelta(hours=1), "ab"), (second.time, "b"), ("now", "")]
        for start, expected in cases:
            assert "".join([m.text() async for m in c.listen("stream/" + queue, from_=start, snapshot=True)]) == expected


async def test_a_cache_shares_a_load_and_drops_one_that_an_invalidation_overlaps(node: Node, queue: str) -> None:
    loads, started, finish = 0, asyncio.Event(), asyncio.Event()

    async def load(key: str) -> int:
        nonlocal loads
        mine = loads = loads + 1
        started.set()
        await finish.wait()
        return mine

    async with ramify.connect(node.token) as c, c.cache("state/" + queue, load, max_entries=2) as cache:
        cancelled, *others = (asyncio.create_task(cache.get("k")) for _ in range(4))
        await started.wait()
        started.clear()
        cancelled.cancel()
        await started.wait()
        await c.put("state/" + queue, key="k", wait_applied=True)
        finish.set()
        assert await asyncio.gather(*others) == [2, 2, 2]
        assert [await cache.get(key) for key in "kkabk"] == [3, 3, 4, 5, 6]


async def test_a_stored_put_whose_wait_is_refused_does_not_claim_to_have_had_no_effect(node: Node, queue: str) -> None:
    async with ramify.connect(node.token) as c:
        with pytest.raises(ramify.OutcomeUnknown) as raised:
            await c.put(queue, "stored", wait_applied=True)
        assert isinstance(raised.value.__cause__, ramify.WrongMode)
        assert await take(c, queue, 1) == {"stored": 1}


async def test_a_stored_request_whose_client_is_refused_does_not_claim_to_have_had_no_effect(node: Node, queue: str) -> None:
    token = node.run("invite", "client")
    async with ramify.connect(token) as c, c.consume(queue) as consumer:
        asking = asyncio.create_task(c.request(queue))
        assert await consumer.get()
        await c.flush()
        node.run("token", "revoke", token, "--yes")
        with pytest.raises(ramify.OutcomeUnknown):
            await asking


async def test_puts_that_are_stored_together_share_one_wait_for_subscribers(node: Node, queue: str, sent: list[Any]) -> None:
    async with ramify.connect(node.token) as c:
        await asyncio.gather(*(c.put("stream/" + queue, wait_applied=True) for _ in range(3000)))
    waits = [frame["offset"] for frame in sent if frame["op"] == "wait_applied"]
    assert len(waits) == sum(frame["op"] == "put" for frame in sent)
    assert max(waits) == 2999


async def test_a_reply_that_is_tried_again_keeps_its_mark(node: Node, queue: str, sent: list[Any]) -> None:
    async with ramify.connect(node.token) as c, c.consume(queue) as consumer:
        asking = asyncio.create_task(c.request(queue))
        d = await consumer.get()
        assert d
        with pytest.raises(ramify.TooLarge):
            await d.reply(key="k" * 2000)
        await d.reply()
        await asking
    assert [frame["mark"] for frame in sent if frame["op"] == "reply"] == [f"priority/{queue}/default#1"] * 2


async def test_a_put_is_not_sent_again_after_the_machine_has_slept(node: Node, queue: str, monkeypatch: pytest.MonkeyPatch) -> None:
    async with ramify.connect(node.token) as c, c.consume(queue) as consumer:
        monkeypatch.setattr("ramify._producer._Batch.receive", lambda batch, answer: None)
        unanswered = await c.put_async(queue)
        assert await consumer.get()
        # Only the wall clock goes on while a machine sleeps.
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3600)
        with pytest.raises(ramify.OutcomeUnknown, match="10 minutes"):
            await unanswered.wait(5)


@pytest.mark.parametrize("coherent", [False, True])
async def test_a_subscriber_is_not_live_before_it_has_finished_what_it_missed(coherent: bool, node: Node, queue: str) -> None:
    async with ramify.connect(node.token) as c:
        await c.put("stream/" + queue, wait_applied=True)
        async with c.listen("stream/" + queue, from_="oldest", coherent=coherent) as subscriber:
            assert await subscriber.get()
            # A later subscriber has had time to become live.
            await c.table("state/" + queue, coherent=True)
            assert not subscriber.live
            while not subscriber.live:
                assert await subscriber.get(0.01) is None


async def test_a_table_says_so_when_it_is_given_a_key_in_place_of_a_topic(node: Node, queue: str) -> None:
    async with ramify.connect(node.token) as c:
        await c.put("state/" + queue, "1", topic="eu", key="tea")
        await c.put("state/" + queue, "2", topic="us")
        table = await c.table("state/" + queue)
        with pytest.raises(ramify.Invalid, match=r"get\('eu', 'tea'\)"):
            table.get("tea")
        assert table.get("us")
        assert (table.get("tea", ""), table.get("milk")) == (None, None)


async def test_an_end_users_puts_beyond_its_burst_do_not_take_the_earlier_ones_with_them(node: Node, queue: str) -> None:
    async with ramify.connect(node.issuer(queue), url=node.url) as c:
        with c._state.link.lock:  # The connection's thread finds them all waiting.
            puts = [await c.put_async(queue, "x") for _ in range(3000)]
        results = await asyncio.gather(*(put.wait() for put in puts), return_exceptions=True)
    outcomes = [result.offset if isinstance(result, ramify.Receipt) else type(result) for result in results]
    stored = outcomes.index(ramify.Limit)
    assert stored >= 40
    assert outcomes == [*range(stored), *[ramify.Limit] * (3000 - stored)]

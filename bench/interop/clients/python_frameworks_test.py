"""Two instances of each framework, at two doors, reach each other's users."""
import asyncio
import os
import socket

import socketio
from aiohttp import web
from channels_redis.pubsub import RedisPubSubChannelLayer

urls = os.environ["REDIS_URL"], os.environ["FAR_REDIS_URL"]


async def repeat_until(arrival, send):
    """Neither framework waits for its subscriptions to be confirmed."""
    arrival = asyncio.ensure_future(arrival)
    while not arrival.done():
        await send()
        await asyncio.wait([arrival], timeout=0.1)
    return arrival.result()


async def django_channels():
    near, far = (RedisPubSubChannelLayer(hosts=[url]) for url in urls)
    channel = await far.new_channel()
    await far.group_add("chat", channel)
    got = await repeat_until(far.receive(channel), lambda: near.group_send("chat", {"type": "said", "text": "é"}))
    assert got == {"type": "said", "text": "é"}, got
    await near.send(channel, {"type": "direct"})
    while got["type"] == "said":
        got = await far.receive(channel)
    assert got == {"type": "direct"}, got
    await far.group_discard("chat", channel)
    await asyncio.gather(near.flush(), far.flush())


async def python_socketio():
    server = socketio.AsyncServer(async_mode="aiohttp", client_manager=socketio.AsyncRedisManager(urls[1]))
    app = web.Application()
    server.attach(app)
    runner = web.AppRunner(app)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()

    user, heard = socketio.AsyncClient(), asyncio.Queue()
    user.on("said", heard.put_nowait)
    await user.connect(f"http://127.0.0.1:{listener.getsockname()[1]}", transports=["websocket"])
    elsewhere = socketio.RedisManager(urls[0], write_only=True)
    got = await repeat_until(heard.get(), lambda: asyncio.to_thread(elsewhere.emit, "said", "é", namespace="/"))
    assert got == "é", got
    await user.disconnect()
    await runner.cleanup()


async def main():
    await django_channels()
    await python_socketio()


asyncio.run(main())
print("passed")

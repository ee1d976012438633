import os

import redis

client = redis.Redis.from_url(os.environ["REDIS_URL"], client_name="python")
assert client.ping()
listener = client.pubsub()
listener.subscribe(b"py.\xff")
listener.psubscribe("py.*")
assert [listener.get_message(timeout=30)["data"] for _ in range(2)] == [1, 2]
assert client.pubsub_numsub(b"py.\xff") == [(b"py.\xff", 1)]
assert client.pubsub_channels("py*") == [b"py.\xff"]

bodies = [bytes([n]) * n for n in range(256)]
for pipeline in client.pipeline(), client.pipeline(transaction=False):
    for body in bodies:
        pipeline.publish(b"py.\xff", body)
    assert pipeline.execute() == [2] * len(bodies)
    for body in bodies:
        for kind in "message", "pmessage":
            got = listener.get_message(timeout=30)
            assert (got["type"], got["channel"], got["data"]) == (kind, b"py.\xff", body), got

try:
    client.pipeline().publish(b"py.\xff", "never").set("key", "value").execute()
    raise AssertionError("SET was accepted")
except redis.ResponseError as error:
    assert "unknown command" in str(error), error

listener.ping()
assert listener.get_message(timeout=30)["type"] == "pong"
listener.punsubscribe()
assert listener.get_message(timeout=30)["data"] == 1
assert client.publish("py.other", "") == 0
print("passed")

"""Uses a gateway through redis-py. Its argument is the gateway's HOST:PORT; the password is `secret`."""

import sys
import unittest

import redis

host, port = sys.argv[1].split(":")
check = unittest.TestCase()

with check.assertRaises(redis.RedisError):
    redis.Redis(host, port, password="wrong").get("a")

# redis-py has spoken RESP3 since version 5.
for options in [{"protocol": 2}, {"protocol": 3}] if redis.VERSION >= (5,) else [{}]:
    client = redis.Redis(host, port, password="secret", client_name="test", **options)
    binary = bytes(range(256))
    check.assertTrue(client.ping())
    check.assertEqual([client.set(binary, binary * 256, nx=True), client.set(binary, "other", nx=True)], [True, None])
    check.assertEqual(client.mget(binary, "missing"), [binary * 256, None])
    check.assertEqual([client.delete(binary, "missing"), client.exists(binary), client.get(binary)], [1, 0, None])

    with check.assertRaises(redis.ResponseError):
        client.set("refused", 1, ex=10)
    with check.assertRaises(redis.ResponseError):
        client.pipeline(transaction=True).set("refused", 1).execute()
    check.assertIsNone(client.get("refused"))

    keys = [b"item:%04d" % number for number in range(3000)]
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.set(key, key).get(key)
    check.assertEqual(pipeline.execute()[1::2], keys)
    check.assertEqual(list(client.scan_iter(match="item:*", count=700)), keys)

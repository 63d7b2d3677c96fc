import sys
from concurrent.futures import ThreadPoolExecutor

import redis

port, protocol, job = sys.argv[1:]
client = redis.Redis("127.0.0.1", int(port), protocol=int(protocol), decode_responses=True)


def leaderboard():
    scores = {f"player:{number}": number + 0.5 for number in range(500)}
    pipeline = client.pipeline(transaction=False)
    for player, score in scores.items():
        pipeline.zadd("board", {player: score})
    assert pipeline.execute() == [1] * 500
    assert sorted(client.zscan_iter("board")) == sorted(scores.items())
    assert len(list(client.zscan_iter("board", match="player:4?", count=50))) == 10
    assert client.zincrby("board", 1000, "player:7") == 1007.5
    top = client.zrange("board", 0, 1, desc=True, withscores=True)
    assert list(map(tuple, top)) == [("player:7", 1007.5), ("player:499", 499.5)]
    assert client.zrevrank("board", "player:499") == 1
    assert client.zmscore("board", ["player:0", "nobody"]) == [0.5, None]


def rate_limiter():
    """Ten requests in a window of 1000, checked and recorded under WATCH by racing threads."""

    def admit(now):
        def attempt(pipeline):
            has_room = pipeline.zcount("requests", f"({now - 1000}", "+inf") < 10
            pipeline.multi()
            if has_room:
                pipeline.zremrangebyscore("requests", "-inf", now - 1000)
                pipeline.zadd("requests", {now: now}).expire("requests", 600)
            return has_room

        return client.transaction(attempt, "requests", value_from_callable=True)

    with ThreadPoolExecutor(8) as threads:
        for start in (0, 5000):
            assert sum(threads.map(admit, range(start, start + 40))) == 10
    assert client.zcard("requests") == 10
    assert 0 < client.ttl("requests") <= 600


def queue():
    def work():
        done = []
        while not (member := client.bzpopmin("jobs")[1]).startswith("stop"):
            done.append(int(member))
        return done

    with ThreadPoolExecutor(3) as threads:
        workers = [threads.submit(work) for _ in range(3)]
        for number in range(100):
            client.zadd("jobs", {number: number})
        client.zadd("jobs", {f"stop:{number}": "+inf" for number in range(3)})
        assert sorted(job for worker in workers for job in worker.result()) == list(range(100))
    assert client.bzpopmin("jobs", 0.01) is None


{"leaderboard": leaderboard, "rate_limiter": rate_limiter, "queue": queue}[job]()
print("ok")

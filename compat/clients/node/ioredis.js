const Redis = require("ioredis");

const pairs = (flat) => flat.flatMap((item, index) => (index % 2 ? [] : [[item, Number(flat[index + 1])]]));

require("./jobs").run(async (host, port, protocol) => {
  const client = new Redis({ host, port, protocol, lazyConnect: true, retryStrategy: null });
  await client.connect();
  return {
    add: (key, member, score) => client.zadd(key, score, member),
    increment: async (key, member, by) => Number(await client.zincrby(key, by, member)),
    top: async (key, count) => pairs(await client.zrevrange(key, 0, count - 1, "WITHSCORES")),
    place: (key, member) => client.zrevrank(key, member),
    scan: (key, match) => client.zscanStream(key, { match }).flatMap(pairs).toArray(),
    async record(key, now, window) {
      const replies = await client
        .multi()
        .zremrangebyscore(key, "-inf", now - window)
        .zadd(key, now, now)
        .zcard(key)
        .expire(key, 600)
        .exec();
      for (const [error] of replies) if (error) throw error;
      return replies[2][1];
    },
    ttl: (key) => client.ttl(key),
    take: async (key, timeout) => (await client.bzpopmin(key, timeout))?.[1],
    close: () => client.quit(),
  };
});

const { createClient } = require("redis");

const pairs = (members) => members.map(({ value, score }) => [value, score]);

require("./jobs").run(async (host, port, RESP) => {
  const client = await createClient({ RESP, socket: { host, port, reconnectStrategy: false } }).connect();
  return {
    add: (key, value, score) => client.zAdd(key, { value, score }),
    increment: (key, member, by) => client.zIncrBy(key, by, member),
    top: async (key, count) => pairs(await client.zRangeWithScores(key, 0, count - 1, { REV: true })),
    place: (key, member) => client.zRevRank(key, member),
    async scan(key, MATCH) {
      const found = [];
      for await (const page of client.zScanIterator(key, { MATCH })) found.push(...pairs(page));
      return found;
    },
    async record(key, now, window) {
      const replies = await client
        .multi()
        .zRemRangeByScore(key, -Infinity, now - window)
        .zAdd(key, { value: String(now), score: now })
        .zCard(key)
        .expire(key, 600)
        .exec();
      return replies[2];
    },
    ttl: (key) => client.ttl(key),
    take: async (key, timeout) => (await client.bzPopMin(key, timeout))?.value,
    close: () => client.close(),
  };
});

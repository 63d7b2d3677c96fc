// Published packages that need Lua. Each job prints what it saw, which must be the same with Redis.
const assert = require("node:assert/strict");
const Redis = require("ioredis");

const range = (length) => Array.from({ length }, (_, index) => index);
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));

const jobs = {
  async "async-ratelimiter"(db) {
    const limiter = new (require("async-ratelimiter"))({ db, max: 5, duration: 600_000 });
    const remaining = [];
    for (const request of range(8)) {
      if (request === 3) await db.script("FLUSH");
      remaining.push((await limiter.get({ id: "ann" })).remaining);
      // It takes two requests in one millisecond for one.
      await pause(2);
    }
    assert.deepEqual(remaining, [5, 4, 3, 2, 1, 0, 0, 0]);
    return [remaining, (await limiter.get({ id: "bob", peek: true })).remaining];
  },

  async "redis-rank"(db) {
    const { Leaderboard, LeaderboardMatrix } = require("redis-rank");
    const options = { sortPolicy: "high-to-low", updatePolicy: "best" };
    const board = new Leaderboard(db, "board", { ...options, limitTopN: 200 });
    await board.update(range(300).map((number) => ({ id: `player:${number}`, value: number })));
    await board.update([{ id: "player:150", value: 1000 }, { id: "player:299", value: 1 }]);
    assert.deepEqual(await board.find("player:150"), { id: "player:150", score: 1000, rank: 1 });
    assert.equal(await board.count(), 200);

    const matrix = new LeaderboardMatrix(db, "matrix", {
      dimensions: [{ name: "world" }],
      features: ["kills", "coins"].map((name) => ({ name, options })),
    });
    await matrix.update(range(20).map((number) => ({ id: `p${number}`, values: { kills: number, coins: -number } })));
    return Promise.all([
      board.find("player:0"),
      board.around("player:200", 2, true),
      board.listByScore(250, 253),
      matrix.top("world", "coins", 3),
      matrix.find("world", "p7"),
      matrix.around("world", "kills", "p7", 1),
    ]);
  },

  async "redis-semaphore"(db) {
    const { Semaphore } = require("redis-semaphore");
    const options = { lockTimeout: 600_000, acquireTimeout: 600_000, acquireAttemptsLimit: 1 };
    const holders = range(8).map(() => new Semaphore(db, "pool", 3, options));
    const acquired = await Promise.all(holders.map((holder) => holder.tryAcquire()));
    assert.equal(acquired.filter(Boolean).length, 3);
    await holders[0].release();
    const later = [await holders[6].tryAcquire(), await holders[7].tryAcquire()];
    assert.deepEqual(later, [true, false]);
    await Promise.all(holders.map((holder) => holder.release()));
    return [acquired, later, await db.dbsize()];
  },
};

const [port, protocol, job] = process.argv.slice(2);
const db = new Redis({ host: "127.0.0.1", port: Number(port), protocol: Number(protocol), retryStrategy: null });
jobs[job](db).then((seen) => {
  console.log(JSON.stringify(seen));
  return db.quit();
});

// The three jobs, on the calls that node-redis.js and ioredis.js each make in their own way.
const assert = require("node:assert/strict");

const range = (length) => Array.from({ length }, (_, index) => index);

async function leaderboard(connect) {
  const client = await connect();
  const players = range(500).map((number) => [`player:${number}`, number + 0.5]);
  // Calls made in one tick go as a pipeline.
  await Promise.all(players.map(([player, score]) => client.add("board", player, score)));
  assert.deepEqual((await client.scan("board", "*")).sort(), players.toSorted());
  assert.equal((await client.scan("board", "player:4?")).length, 10);
  assert.equal(await client.increment("board", "player:7", 1000), 1007.5);
  assert.deepEqual(await client.top("board", 2), [["player:7", 1007.5], ["player:499", 499.5]]);
  assert.equal(await client.place("board", "player:499"), 1);
}

// Ten requests in a window of 1000, each recorded and counted in one transaction.
async function rate_limiter(connect) {
  const clients = await Promise.all(range(4).map(connect));
  for (const start of [0, 5000]) {
    const request = (index) => clients[index % 4].record("requests", start + index, 1000);
    const counts = await Promise.all(range(40).map(request));
    assert.equal(counts.filter((count) => count <= 10).length, 10);
  }
  assert.ok((await clients[0].ttl("requests")) > 0);
}

async function queue(connect) {
  const producer = await connect();
  const done = [];
  const workers = range(3).map(async () => {
    const client = await connect();
    for (let job; !(job = await client.take("jobs", 0)).startsWith("stop"); ) done.push(Number(job));
  });
  for (const number of range(100)) await producer.add("jobs", String(number), number);
  for (const number of range(3)) await producer.add("jobs", `stop:${number}`, Infinity);
  await Promise.all(workers);
  assert.deepEqual(done.sort((a, b) => a - b), range(100));
  assert.equal(await producer.take("jobs", 0.01), undefined);
}

exports.run = async (connect) => {
  const [port, protocol, job] = process.argv.slice(2);
  const clients = [];
  await { leaderboard, rate_limiter, queue }[job](async () => {
    const client = await connect("127.0.0.1", Number(port), Number(protocol));
    clients.push(client);
    return client;
  });
  await Promise.all(clients.map((client) => client.close()));
  console.log("ok");
};

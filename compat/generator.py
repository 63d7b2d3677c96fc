"""Seeded commands, valid and invalid, on whose replies two right servers must agree.

Redis leaves a few results open, and the keys are kept in three groups to avoid them:

- A range by member is defined only when members rise with their scores, as in the LEX keys.
- A sum of three floats depends on their order, unless it is exact, as in the EXACT keys.
- The FREE keys take any score, and all results and broken commands.
"""

import itertools
import random

FREE = [b"a", b"b", b"c", b"", b"k\x00\xff\r\n", b"board:1", b"board:2"]
EXACT = [b"exact:1", b"exact:2", b"exact:3"]
LEX = [b"lex:1", b"lex:2"]
MISSING = b"missing"

MEMBERS = [b"", b"a", b"aa", b"ab", b"b", b"John", b"Jeremy", b"7", b"-12", b"007", b"\x00", b"\xff"]
MEMBERS += [b"a b\r\n", "é".encode(), b"a*", b"[a]", b"a\\", b"(a", b"-", b"+", b"m" * 23, b"n" * 64]
LONG_MEMBERS = [b"o" * 65, b"p" * 300]
SCORES = """0 -0 0.0 inf -inf +inf +INF Infinity -infinity +1 .5 5. 1e3 1E-2 0.1 0.2 -2.5 1e-7 0.000012345
    5e-324 2.2250738585072014e-308 1.7976931348623157e308 -1.7976931348623157e308 1e17 5e18 1e21
    4611686018427387904 9007199254740993 1798908681.9703462 1700000000000 123456.789 001""".split()
PATTERNS = [b"*", b"", b"?", b"??", b"a*", b"*a", b"J*", b"*1*", b"m?", b"[a-c]", b"[c-a]*", b"[^a]*"]
PATTERNS += [b"[!a]", b"[ab", b"[", b"[]", b"[a-]", b"a\\*", b"[\\]]", b"a\\", b"*:[12]", b"**?", b"\xff"]
JUNK = ["", " ", "x", "0", "1", "2", "-1", "1.5", " 1", "1 ", "+1", "01", "--1", "1e", "e1", ".", "1,5"]
JUNK += ["nan", "-nan", "1e309", "1e-400", "(", "((1", "(x", "(nan", "[", "+x", b"\xff", "a\r\nb"]
JUNK += [2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 2**64]
JUNK += "NX XX GT LT CH INCR REV LIMIT WITHSCORES WITHSCORE BYSCORE COUNT MATCH MIN REPLACE".split()
JUNK += ["WEIGHTS", "AGGREGATE"]

# In seconds. Deadlines are either long past or far off, so no key expires between two servers.
FAR_FUTURE = 7_258_118_400
BRIEFLY = "0.001"


def is_number(word):
    try:
        float(word)
    except ValueError:
        return False
    return True


class Generator:
    """Each method returns one command. `steps` puts them in order."""

    def __init__(self, seed, payloads):
        self.random = random.Random(seed)
        self.pick, self.between = self.random.choice, self.random.randint
        self.payloads = payloads
        self.population = self.pick([4, 30, 300])
        # Off while making a command that will be broken, and could then write anywhere.
        self.is_intact = True
        weights = {
            self.zadd: 24, self.zincrby: 4, self.zrem: 3, self.lookup: 10, self.count: 4,
            self.zrange: 10, self.zrangestore: 4, self.legacy_range: 10, self.remove_range: 3,
            self.pop: 3, self.blocking_pop: 2, self.zrandmember: 3, self.combine: 10,
            self.zintercard: 2, self.zscan: 3, self.inspect_key: 6, self.move_key: 3,
            self.remove_key: 3, self.expire: 10, self.restore: 2, self.keyspace: 2,
            self.connection: 3,
        }  # fmt: skip
        self.makers = [maker for maker, weight in weights.items() for _ in range(weight)]

    def steps(self, count):
        """At least `count` pairs of a client's number, 0 or 1, and a command."""
        steps = [(0, self.fill(key)) for key in FREE[:4] + EXACT + LEX]
        while len(steps) < count:
            steps += self.transaction() if self.chance(0.04) else self.sent_by(0)
            steps += [(0, self.fill(self.pick(FREE + EXACT + LEX)))] if self.chance(0.03) else []
        return steps

    def sent_by(self, client):
        self.is_intact = self.chance(0.8)
        command = self.pick(self.makers)()
        if not self.is_intact:
            command = self.broken(command)
        if self.chance(0.1):
            command = [word.lower() if is_keyword(word) else word for word in command]
        steps = [(client, command)]
        if command[0].upper() == "ZRANDMEMBER" and len(command) > 1:
            # The comparison checks a sample against the set that it came from.
            steps.append((client, ["ZRANGE", command[1], 0, -1, "WITHSCORES"]))
        return steps

    def transaction(self):
        steps = []
        if self.chance(0.6):
            steps += [(0, ["WATCH", *self.several(self.key, 4)])]
            for _ in range(self.between(0, 4)):
                steps += self.sent_by(self.pick([0, 1]))
            steps += self.rarely((0, ["UNWATCH"])) + self.rarely((1, ["FLUSHDB"]), 0.01)
        steps += [(0, ["MULTI"])]
        for _ in range(self.between(0, 5)):
            steps += self.sent_by(0)
        # Inside a transaction, a pop does not block.
        steps += self.rarely((0, ["BZPOPMIN", self.key(), 0]))
        steps += self.rarely((0, self.pick([["MULTI"], ["WATCH", "a"], ["UNWATCH"], ["NOSUCH"]])))
        steps += self.sent_by(1) if self.chance(0.2) else []
        if steps[0][1][0] == "WATCH" and any(words[0].upper()[:5] == "FLUSH" for _, words in steps):
            # Unlike Redis, zstore counts a flush as a change even to a missing key.
            steps[:0] = [(0, ["ZADD", "watched", 1, "a"]), (0, ["WATCH", "watched"])]
        ending = self.pick([["EXEC"]] * 12 + [["DISCARD"], ["EXEC", "x"]])
        misplaced = [["EXEC"], ["DISCARD"], ["MULTI", 1], ["WATCH"], ["UNWATCH", 1], ["DISCARD", 1]]
        return steps + [(0, ending)] + self.rarely((0, self.pick(misplaced)))

    def broken(self, command):
        """Cuts, drops, repeats or replaces a word, or adds one."""
        name = command[0]
        # A range by member must stay on its own key.
        fixed = min(len(command), 3 if name == "ZRANGESTORE" else 2)
        while True:
            words, at = list(command), self.between(fixed, len(command))
            match self.between(-1, 5):
                case -1:
                    del words[1:]
                case 0:
                    del words[self.between(1, len(words)) :]
                case 1:
                    del words[at : at + 1]
                case 2:
                    words.insert(at, self.pick(command[fixed:] or JUNK))
                case 3:
                    words.insert(at, self.pick(JUNK))
                case _:
                    words[at : at + 1] = [self.pick(JUNK)]
            if is_comparable(words):
                return words

    # Words

    def chance(self, probability):
        return self.random.random() < probability

    def rarely(self, item, probability=0.1):
        return [item] if self.chance(probability) else []

    def maybe(self, *words):
        return list(words) if self.chance(0.4) else []

    def several(self, make, most):
        return [make() for _ in range(self.between(1, most))]

    def shuffled(self, *options):
        return [word for option in self.random.sample(options, len(options)) for word in option]

    def key(self):
        return self.pick(FREE + EXACT + LEX + [MISSING] if self.is_intact else FREE)

    def free_key(self):
        return self.pick(FREE)

    def written_key(self):
        return self.pick(FREE + EXACT + LEX if self.is_intact else FREE)

    def member(self):
        if self.chance(0.3):
            return self.pick(LONG_MEMBERS if self.chance(0.005) else MEMBERS)
        return b"m%d" % self.between(0, self.population)

    def score(self, key=None):
        if key in LEX:
            return 0
        if key in EXACT or self.chance(0.7):
            return self.between(-20, 40) / self.pick([1, 1, 4])
        if self.chance(0.6):
            return self.pick(SCORES)
        return self.random.uniform(-1, 1) * 10.0 ** self.between(-12, 25)

    def index(self):
        extreme = self.pick([2**63 - 1, -(2**63) + 1, 2**31, -(2**32), 1000, -1000])
        return extreme if self.chance(0.08) else self.between(-12, 12) * self.pick([1, 1, 1, 12])

    def score_bound(self):
        return self.pick(["", "", "("]) + str(self.pick([self.score()] * 4 + ["-inf", "+inf"]))

    def lex_bound(self):
        return self.pick([b"-", b"+", b"[" + self.member(), b"(" + self.member()])

    def interval(self, by, reverse=False):
        """A key and two bounds, which are more often than not the right way round."""
        if by == "RANK":
            return [self.key(), self.index(), self.index()]
        if by == "LEX":
            key, bounds = self.pick(LEX + [MISSING]), [self.lex_bound(), self.lex_bound()]
            place = lambda bound: ((bound == b"+") - (bound == b"-"), bound[1:])
        else:
            key, bounds = self.key(), [self.score_bound(), self.score_bound()]
            place = lambda bound: float(bound.lstrip("("))
        return [key, *(sorted(bounds, key=place, reverse=reverse) if self.chance(0.8) else bounds)]

    def limit(self):
        return self.maybe("LIMIT", self.pick([0, 0, 1, 3, 50, -1]), self.pick([0, 1, 2, 10, -1, -5]))

    def numbered(self, keys):
        return [len(keys), *keys]

    def scan_options(self):
        # A count above any size here makes the first page the last.
        return self.shuffled(["COUNT", 100_000], self.maybe("MATCH", self.pick(PATTERNS)))

    # Sorted sets

    def fill(self, key):
        members = [self.member() for _ in range(self.population)]
        return ["ZADD", key, *[word for member in members for word in (self.score(key), member)]]

    def zadd(self):
        key = self.written_key()
        flags = [flag for flag in ("NX", "XX", "GT", "LT", "CH", "INCR") if self.chance(0.15)]
        pairs = self.several(lambda: [self.score(key), self.member()], self.pick([1, 1, 8]))
        return ["ZADD", key, *self.random.sample(flags, len(flags)), *itertools.chain(*pairs)]

    def zincrby(self):
        key = self.written_key()
        return ["ZINCRBY", key, self.score(key), self.member()]

    def zrem(self):
        return ["ZREM", self.key(), *self.several(self.member, 4)]

    def lookup(self):
        key, member = self.key(), self.member()
        rank = [self.pick(["ZRANK", "ZREVRANK"]), key, member, *self.maybe("WITHSCORE")]
        scores = ["ZMSCORE", key, *self.several(self.member, 5)]
        return self.pick([["ZCARD", key], ["ZSCORE", key, member], scores, rank, rank])

    def count(self):
        name, by = self.pick([("ZCOUNT", "SCORE"), ("ZLEXCOUNT", "LEX")])
        return [name, *self.interval(by)]

    def range_query(self, scores_chance):
        by, reverse = self.pick(["RANK", "SCORE", "LEX"]), self.maybe("REV")
        options = [reverse, self.rarely("WITHSCORES", 0.03 if by == "LEX" else scores_chance)]
        options += [[] if by == "RANK" else ["BY" + by]]
        options += [self.limit() if by != "RANK" or self.chance(0.1) else []]
        return self.interval(by, bool(reverse)) + self.shuffled(*options)

    def zrange(self):
        return ["ZRANGE", *self.range_query(0.5)]

    def zrangestore(self):
        return ["ZRANGESTORE", self.free_key(), *self.range_query(0.03)]

    def legacy_range(self):
        by, rev = self.pick(["RANK", "SCORE", "SCORE", "LEX", "LEX"]), self.pick(["", "REV"])
        scores = self.rarely("WITHSCORES", 0.05 if by == "LEX" else 0.5)
        if by == "RANK":
            return ["ZREVRANGE", *self.interval(by), *scores]
        options = self.shuffled(scores, self.limit())
        return [f"Z{rev}RANGEBY{by}", *self.interval(by, bool(rev)), *options]

    def remove_range(self):
        by = self.pick(["RANK", "SCORE", "LEX"])
        return [f"ZREMRANGEBY{by}", *self.interval(by)]

    def pop_count(self):
        return self.pick([0, 1, 1, 2, 3, 10, 1000])

    def multi_pop(self):
        keys = self.numbered(self.several(self.key, 3))
        return [*keys, self.pick(["MIN", "MAX"]), *self.maybe("COUNT", self.pop_count())]

    def pop(self):
        if self.chance(0.4):
            return ["ZMPOP", *self.multi_pop()]
        return [self.pick(["ZPOPMIN", "ZPOPMAX"]), self.key(), *self.maybe(self.pop_count())]

    def blocking_pop(self):
        if self.chance(0.4):
            return ["BZMPOP", BRIEFLY, *self.multi_pop()]
        return [self.pick(["BZPOPMIN", "BZPOPMAX"]), *self.several(self.key, 3), BRIEFLY]

    def zrandmember(self):
        count = [self.pick([0, 1, 2, 10, 1000, -1, -3, -40]), *self.maybe("WITHSCORES")]
        return ["ZRANDMEMBER", self.key(), *(count if self.chance(0.8) else [])]

    def combine(self):
        name = self.pick(["ZUNION", "ZINTER", "ZDIFF"])
        if self.is_intact and self.chance(0.4):
            keys = self.several(lambda: self.pick(EXACT + LEX + [MISSING]), 5)
            weights = [1, 2, -1, 0.5, 3, 0]
        else:
            keys = self.several(self.key, 4 if name == "ZDIFF" else 2)
            # In an intersection, Redis's result for 0 times infinity depends on the sets' sizes.
            weights = [1, 2, -1, 0.1, "1e308"] + ([] if name == "ZINTER" else [0, "inf", "-inf"])
        options = []
        if name != "ZDIFF" or self.chance(0.05):
            options += [self.maybe("WEIGHTS", *[self.pick(weights) for _ in keys])]
            options += [self.maybe("AGGREGATE", self.pick(["SUM", "MIN", "MAX", "COUNT"]))]
        if self.chance(0.5):
            options += [self.rarely("WITHSCORES", 0.7)]
            return [name, *self.numbered(keys), *self.shuffled(*options)]
        return [name + "STORE", self.free_key(), *self.numbered(keys), *self.shuffled(*options)]

    def zintercard(self):
        keys = self.numbered(self.several(self.key, 3))
        return ["ZINTERCARD", *keys, *self.maybe("LIMIT", self.pop_count())]

    def zscan(self):
        return ["ZSCAN", self.key(), 0, *self.scan_options()]

    # Keys

    def inspect_key(self):
        names = ["TYPE", "TTL", "PTTL", "EXPIRETIME", "PEXPIRETIME", "PERSIST", "DUMP"]
        if self.chance(0.7):
            return [self.pick(names), self.key()]
        usage = ["MEMORY", "USAGE", self.key(), *self.maybe("SAMPLES", 5)]
        exists = [self.pick(["EXISTS", "TOUCH"]), *self.several(self.key, 4)]
        return self.pick([exists, usage, ["OBJECT", "ENCODING", self.key()]])

    def move_key(self):
        name = self.pick(["RENAME", "RENAMENX", "COPY", "COPY"])
        options = self.shuffled(self.maybe("REPLACE"), self.maybe("DB", 0)) if name == "COPY" else []
        return [name, self.key(), self.free_key(), *options]

    def remove_key(self):
        if self.chance(0.1):
            return [self.pick(["FLUSHALL", "FLUSHDB"]), *self.pick([[], ["SYNC"], ["ASYNC"]])]
        return [self.pick(["DEL", "UNLINK"]), *self.several(self.key, 3)]

    def time(self, is_absolute, per_second):
        if self.chance(0.1):
            return self.pick([0, -1, -(2**40), 2**63 - 1])
        # Relative times lie far apart, or the clock would decide which is the later.
        seconds = FAR_FUTURE + 100 * self.between(0, 3) if is_absolute else 1000 * self.between(9, 10**7)
        return seconds * per_second

    def expire(self):
        name = self.pick(["EXPIRE", "PEXPIRE", "EXPIREAT", "PEXPIREAT"])
        time = self.time(name.endswith("AT"), 1000 if name.startswith("P") else 1)
        flags = self.random.sample(["NX", "XX", "GT", "LT"], self.pick([0, 1, 1, 1, 2]))
        # One key gets most deadlines, so that the conditions often have one to compare with.
        return [name, FREE[0] if self.chance(0.7) else self.key(), time, *flags]

    def restore(self):
        absolute = self.maybe("ABSTTL")
        ttl = self.pick([0, min(self.time(bool(absolute), 1000), FAR_FUTURE * 2000)])
        hint = self.maybe(self.pick(["IDLETIME", "FREQ"]), 5)
        options = self.shuffled(absolute, self.rarely("REPLACE", 0.7), hint)
        return ["RESTORE", self.free_key(), ttl, self.pick(self.payloads), *options]

    def keyspace(self):
        scan = ["SCAN", 0, *self.scan_options(), *self.maybe("TYPE", self.pick(["zset", "hash"]))]
        return self.pick([["KEYS", self.pick(PATTERNS)], scan, ["DBSIZE"], ["RANDOMKEY"]])

    def connection(self):
        ping = ["PING", *self.maybe(self.member())]
        unknown = ["NOSUCH", *self.maybe("x", 1)]
        return self.pick([ping, ["ECHO", self.member()], ["SELECT", 0], ["TIME"], unknown])


def is_keyword(word):
    return isinstance(word, str) and word.isalpha()


def is_comparable(command):
    """Whether a broken command still has one right answer, and gives it at once."""
    name, *words = command
    numbers = [float(word) for word in words if is_number(word)]

    def follows(keyword):
        return [after for word, after in itertools.pairwise(words) if word == keyword]

    if name.startswith("BZ") and words:
        timeout = words[0 if name == "BZMPOP" else -1]
        return timeout in (BRIEFLY, "-1") or not is_number(timeout)
    is_by_score = name.endswith("BYSCORE") or name == "ZCOUNT" or "BYSCORE" in words
    if is_by_score and any(word in ("", "(", b"", b"(") for word in words[1:]):
        # Redis reads an empty bound as 0.
        return False
    if name.startswith("ZINTER") and "WEIGHTS" in words:
        return "0" not in words[words.index("WEIGHTS") :]
    if name == "RESTORE" and words[1:2] == [2**63 - 1]:
        # Redis lets the deadline overflow.
        return False
    if "EXPIRE" in name or name == "RESTORE":
        # A key that expires within a moment would race the two servers.
        return not (words[1:] and is_number(words[1]) and 0 < float(words[1]) < 100)
    if name in ("SCAN", "ZSCAN"):
        # Cursors and page sizes are each server's own.
        cursor = words[name == "ZSCAN" :][:1]
        is_small = any(is_number(count) and 0 < float(count) < 9 for count in follows("COUNT"))
        is_resumed = any(is_number(word) and float(word) not in (0, -1, 1.5, 2**64) for word in cursor)
        return not cursor or (100_000 in follows("COUNT") and not is_small and not is_resumed)
    if name == "SELECT" or "DB" in words:
        # Redis has other databases.
        return not any(number > 0 for number in numbers)
    return True

"""When two replies count as the same. docs/compatibility.md lists each allowance made here."""

from harness import Reply, as_bytes, pairs

# How far apart, in seconds, the two servers may have read their clocks.
CLOCK_SLACK = 30
TIME_UNITS = {"TTL": 1, "EXPIRETIME": 1, "PTTL": 1000, "PEXPIRETIME": 1000}


def name_of(command):
    return as_bytes(command[0]).decode().upper()


def agree(command, ours, theirs, following=None):
    """`following` is Redis's reply to the next command."""
    name = name_of(command)
    if ours == theirs and name != "ZRANDMEMBER":
        return True
    if ours.kind != theirs.kind or (ours.value is None) != (theirs.value is None):
        return False
    if ours.is_error or ours.value is None or ours.value == b"QUEUED":
        return ours == theirs
    if name in TIME_UNITS:
        return same_time(ours.plain(), theirs.plain(), TIME_UNITS[name])
    match name:
        case "ZRANDMEMBER":
            return shape(ours) == shape(theirs) and is_sample(command, ours, following)
        case "KEYS":
            return sorted(ours.value) == sorted(theirs.value)
        case "SCAN" | "ZSCAN":
            items = sorted if name == "SCAN" else lambda page: sorted(pairs(page))
            (cursor, page), (their_cursor, their_page) = ours.plain(), theirs.plain()
            is_same_page = (cursor, items(page)) == (their_cursor, items(their_page))
            return shape(ours) == shape(theirs) and is_same_page
        case "OBJECT":
            return ours.value in (b"listpack", b"skiplist")
        case "DUMP" | "MEMORY" | "RANDOMKEY" | "TIME":
            return shape(ours) == shape(theirs)
    return same(ours, theirs)


def same_time(ours, theirs, per_second):
    if min(ours, theirs) < 0:
        return ours == theirs
    return abs(ours - theirs) <= CLOCK_SLACK * per_second


def shape(reply):
    items = reply.value if isinstance(reply.value, list) else []
    return reply.kind, [shape(item) for item in items]


def is_sample(command, reply, whole_set):
    scores = dict(pairs(whole_set.plain()))
    sample = reply.plain() if len(command) > 2 else [reply.plain()]
    if len(command) > 3:
        if not set(pairs(sample)) <= scores.items():
            return False
        sample = [member for member, _ in pairs(sample)]
    may_repeat = len(command) > 2 and int(command[2]) < 0
    return set(sample) <= scores.keys() and (may_repeat or len(set(sample)) == len(sample))


def same(ours: Reply, theirs: Reply):
    if ours == theirs:
        return True
    if ours.kind != theirs.kind or type(ours.value) is not type(theirs.value):
        return False
    if isinstance(ours.value, list):
        return len(ours.value) == len(theirs.value) and all(map(same, ours.value, theirs.value))
    return ours.kind in b"$," and same_score(ours.value, theirs.value)


def same_score(ours, theirs):
    """Redis keeps the sign of zero, and its digits are not always the fewest or the closest."""
    if theirs == b"-0":
        return ours == b"0"
    try:
        is_equal = float(ours) == float(theirs)
    except ValueError:
        return False
    return is_equal and digit_count(ours) <= digit_count(theirs) and digit_count(theirs) >= 16


def digit_count(number):
    return len(number.partition(b"e")[0].replace(b".", b"").lstrip(b"-").strip(b"0"))

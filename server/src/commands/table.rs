//! The one table behind dispatch, arity checks, key positions, prefetching, HELP and COMMAND.

use std::sync::LazyLock;

use zstore::End::{Max, Min};

use super::algebra::Operation::{Difference, Intersection, Union};
use super::expiry::Origin::{Epoch, Now};
use super::expiry::Unit::{Milliseconds, Seconds};
use super::ranges::By::{Lex, Rank, Score};
use super::scripts::Access::{ReadOnly, ReadWrite};
use super::scripts::Given::{Digest, Text};
use super::{
    algebra, clients, config, connection, expiry, info, introspection, keys, members, pops, pubsub, ranges,
    replication, saves, scans, scripts, slowlog, transactions,
};
use crate::call::{Action, Command};
use crate::failure::Failure;
use crate::pubsub::By;
use crate::spec::{Flags, Group, Keys, Table};

pub static TABLE: LazyLock<Table<Action>> = LazyLock::new(|| Table::new(GROUPS));

const GROUPS: &[Group<Action>] = &[
    Group { name: "sorted-set", category: Some("@sortedset"), commands: SORTED_SET },
    Group { name: "generic", category: Some("@keyspace"), commands: KEYSPACE },
    Group { name: "transactions", category: Some("@transaction"), commands: TRANSACTIONS },
    Group { name: "scripting", category: Some("@scripting"), commands: SCRIPTING },
    Group { name: "pubsub", category: Some("@pubsub"), commands: PUBSUB },
    Group { name: "connection", category: Some("@connection"), commands: CONNECTION },
    Group { name: "server", category: None, commands: SERVER },
];

const fn row(
    name: &'static str,
    arity: i8,
    flags: Flags,
    keys: Keys,
    action: Action,
    summary: &'static str,
) -> Command {
    Command { name, arity, flags, key_positions: keys, action, subcommands: &[], summary, syntax: "" }
}

const fn parent(name: &'static str, arity: i8, subcommands: &'static [Command], summary: &'static str) -> Command {
    let alone = Action {
        directly: |call, _| Err(Failure::arity(&call.name())),
        in_transaction: |call, _| Err(Failure::arity(&call.name())),
    };
    row(name, arity, NONE, NO_KEY, alone, summary).with_subcommands(subcommands)
}

const fn help(name: &'static str) -> Command {
    let action =
        Action { directly: |call, _| introspection::help(call), in_transaction: |call, _| introspection::help(call) };
    row(name, 2, NONE, NO_KEY, action, "Lists the subcommands.")
}

/// A function of the call, the store and perhaps some constants.
macro_rules! data {
    ($function:path $(, $constant:expr)*) => {
        Action {
            directly: |call, store| $function(call, store $(, $constant)*),
            in_transaction: |call, store| $function(call, store $(, $constant)*),
        }
    };
}

/// A function of the call and perhaps some constants.
macro_rules! plain {
    ($function:path $(, $constant:expr)*) => {
        Action {
            directly: |call, _| $function(call $(, $constant)*),
            in_transaction: |call, _| $function(call $(, $constant)*),
        }
    };
}

const NONE: Flags = Flags::NONE;
const FAST: Flags = Flags::FAST;
const ADMIN: Flags = Flags::ADMIN;
const READ: Flags = Flags::READ;
const WRITE: Flags = Flags::WRITE;
const GROW: Flags = WRITE.and(Flags::GROWS);
const FAST_READ: Flags = READ.and(FAST);
const FAST_WRITE: Flags = WRITE.and(FAST);
const BLOCK: Flags = WRITE.and(Flags::BLOCKS);
const LOOKUP: Flags = FAST_READ.and(Flags::MEMBER_FIRST);
const REMOVE: Flags = FAST_WRITE.and(Flags::MEMBER_FIRST);
const ADD: Flags = GROW.and(FAST).and(Flags::MEMBER_LAST);
const GREET: Flags = FAST.and(Flags::NO_AUTH);
const LEAVE: Flags = GREET.and(Flags::UNQUEUED);
const CONTROL: Flags = FAST.and(Flags::UNQUEUED);
const REPORT: Flags = Flags::STATISTICS;
const STALL: Flags = ADMIN.and(Flags::NO_MULTI);

const NO_KEY: Keys = Keys::None;
const ONE_KEY: Keys = Keys::Range { first: 1, last: 1 };
const TWO_KEYS: Keys = Keys::Range { first: 1, last: 2 };
const ALL_KEYS: Keys = Keys::Range { first: 1, last: -1 };
const BUT_LAST: Keys = Keys::Range { first: 1, last: -2 };
const SUB_KEY: Keys = Keys::Range { first: 2, last: 2 };
const COUNTED: Keys = Keys::Counted { count: 1 };

#[rustfmt::skip]
const SORTED_SET: &[Command] = &[
    row("zadd", -4, ADD, ONE_KEY, data!(members::zadd), "Adds members, or updates their scores.")
        .takes("key [NX|XX] [GT|LT] [CH] [INCR] score member [score member ...]"),
    row("zincrby", 4, ADD, ONE_KEY, data!(members::zincrby), "Adds to a member's score.").takes("key increment member"),
    row("zrem", -3, REMOVE, ONE_KEY, data!(members::zrem), "Removes members.").takes("key member [member ...]"),
    row("zcard", 2, FAST_READ, ONE_KEY, data!(members::zcard), "Counts all members.").takes("key"),
    row("zscore", 3, LOOKUP, ONE_KEY, data!(members::zscore), "Gives a member's score.").takes("key member"),
    row("zmscore", -3, FAST_READ, ONE_KEY, data!(members::zmscore), "Gives the scores of several members.")
        .takes("key member [member ...]"),
    row("zrank", -3, LOOKUP, ONE_KEY, data!(members::zrank, Min), "Gives a member's place from the bottom.")
        .takes("key member [WITHSCORE]"),
    row("zrevrank", -3, LOOKUP, ONE_KEY, data!(members::zrank, Max), "Gives a member's place from the top.")
        .takes("key member [WITHSCORE]"),
    row("zrandmember", -2, READ, ONE_KEY, data!(members::zrandmember), "Draws members at random.")
        .takes("key [count [WITHSCORES]]"),
    row("zscan", -3, READ, ONE_KEY, data!(scans::zscan), "Gives the next page of members.")
        .takes("key cursor [MATCH pattern] [COUNT count] [NOSCORES]"),
    row("zcount", 4, FAST_READ, ONE_KEY, data!(ranges::count, Score), "Counts members between two scores.")
        .takes("key min max"),
    row("zlexcount", 4, FAST_READ, ONE_KEY, data!(ranges::count, Lex), "Counts members between two names.")
        .takes("key min max"),
    row("zrange", -4, READ, ONE_KEY, data!(ranges::zrange), "Lists a range by rank, score or name.")
        .takes("key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count] [WITHSCORES]"),
    row("zrangestore", -5, GROW, TWO_KEYS, data!(ranges::zrangestore), "Stores a range under another key.")
        .takes("destination key start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count]"),
    row("zrevrange", -4, READ, ONE_KEY, data!(ranges::list, Rank, Max), "Lists by rank, downwards.")
        .takes("key start stop [WITHSCORES]"),
    row("zrangebyscore", -4, READ, ONE_KEY, data!(ranges::list, Score, Min), "Lists by score.")
        .takes("key min max [WITHSCORES] [LIMIT offset count]"),
    row("zrevrangebyscore", -4, READ, ONE_KEY, data!(ranges::list, Score, Max), "Lists by score, downwards.")
        .takes("key max min [WITHSCORES] [LIMIT offset count]"),
    row("zrangebylex", -4, READ, ONE_KEY, data!(ranges::list, Lex, Min), "Lists by name.")
        .takes("key min max [LIMIT offset count]"),
    row("zrevrangebylex", -4, READ, ONE_KEY, data!(ranges::list, Lex, Max), "Lists by name, downwards.")
        .takes("key max min [LIMIT offset count]"),
    row("zremrangebyrank", 4, WRITE, ONE_KEY, data!(ranges::remove, Rank), "Removes a range of ranks.")
        .takes("key start stop"),
    row("zremrangebyscore", 4, WRITE, ONE_KEY, data!(ranges::remove, Score), "Removes a range of scores.")
        .takes("key min max"),
    row("zremrangebylex", 4, WRITE, ONE_KEY, data!(ranges::remove, Lex), "Removes a range of names.")
        .takes("key min max"),
    row("zpopmin", -2, FAST_WRITE, ONE_KEY, data!(pops::zpop, Min), "Takes the lowest members.").takes("key [count]"),
    row("zpopmax", -2, FAST_WRITE, ONE_KEY, data!(pops::zpop, Max), "Takes the highest members.").takes("key [count]"),
    row("bzpopmin", -3, BLOCK.and(FAST), BUT_LAST, data!(pops::bzpop, Min), "Takes or awaits the lowest member.")
        .takes("key [key ...] timeout"),
    row("bzpopmax", -3, BLOCK.and(FAST), BUT_LAST, data!(pops::bzpop, Max), "Takes or awaits the highest member.")
        .takes("key [key ...] timeout"),
    row("zmpop", -4, WRITE, COUNTED, data!(pops::zmpop), "Takes members from the first key that has any.")
        .takes("numkeys key [key ...] MIN|MAX [COUNT count]"),
    row("bzmpop", -5, BLOCK, Keys::Counted { count: 2 }, data!(pops::bzmpop), "As ZMPOP, but waits for members.")
        .takes("timeout numkeys key [key ...] MIN|MAX [COUNT count]"),
    row("zunion", -3, READ, COUNTED, data!(algebra::list, Union), "Lists the members of any of the sets.")
        .takes("numkeys key [key ...] [WEIGHTS weight ...] [AGGREGATE SUM|MIN|MAX|COUNT] [WITHSCORES]"),
    row("zinter", -3, READ, COUNTED, data!(algebra::list, Intersection), "Lists the members common to all sets.")
        .takes("numkeys key [key ...] [WEIGHTS weight ...] [AGGREGATE SUM|MIN|MAX|COUNT] [WITHSCORES]"),
    row("zdiff", -3, READ, COUNTED, data!(algebra::list, Difference), "Lists the members of the first set only.")
        .takes("numkeys key [key ...] [WITHSCORES]"),
    row("zunionstore", -4, GROW, Keys::Stored, data!(algebra::store, Union), "Stores a union.")
        .takes("destination numkeys key [key ...] [WEIGHTS weight ...] [AGGREGATE SUM|MIN|MAX|COUNT]"),
    row("zinterstore", -4, GROW, Keys::Stored, data!(algebra::store, Intersection), "Stores an intersection.")
        .takes("destination numkeys key [key ...] [WEIGHTS weight ...] [AGGREGATE SUM|MIN|MAX|COUNT]"),
    row("zdiffstore", -4, GROW, Keys::Stored, data!(algebra::store, Difference), "Stores a difference.")
        .takes("destination numkeys key [key ...]"),
    row("zintercard", -3, READ, COUNTED, data!(algebra::zintercard), "Counts the members common to all sets.")
        .takes("numkeys key [key ...] [LIMIT limit]"),
];

#[rustfmt::skip]
const KEYSPACE: &[Command] = &[
    row("del", -2, WRITE, ALL_KEYS, data!(keys::del), "Deletes keys.").takes("key [key ...]"),
    row("unlink", -2, FAST_WRITE, ALL_KEYS, data!(keys::del), "Deletes keys, just as DEL does.").takes("key [key ...]"),
    row("exists", -2, FAST_READ, ALL_KEYS, data!(keys::exists), "Counts the keys that exist.").takes("key [key ...]"),
    row("touch", -2, FAST_READ, ALL_KEYS, data!(keys::exists), "Counts the keys that exist, just as EXISTS does.")
        .takes("key [key ...]"),
    row("type", 2, FAST_READ, ONE_KEY, data!(keys::type_of), "Gives a key's type: zset or none.").takes("key"),
    row("rename", 3, WRITE, TWO_KEYS, data!(keys::rename), "Moves a set to another key.").takes("key newkey"),
    row("renamenx", 3, FAST_WRITE, TWO_KEYS, data!(keys::renamenx), "Moves a set to a key that is free.")
        .takes("key newkey"),
    row("copy", -3, GROW, TWO_KEYS, data!(keys::copy), "Copies a set to another key.")
        .takes("key destination [REPLACE]"),
    row("keys", 2, READ, NO_KEY, data!(scans::keys), "Lists all keys that match a pattern.").takes("pattern"),
    row("scan", -2, READ, NO_KEY, data!(scans::scan), "Gives the next page of keys.")
        .takes("cursor [MATCH pattern] [COUNT count] [TYPE type]"),
    row("randomkey", 1, READ, NO_KEY, data!(keys::randomkey), "Draws a key at random."),
    row("dbsize", 1, FAST_READ, NO_KEY, data!(keys::dbsize), "Counts all keys."),
    row("flushall", -1, WRITE, NO_KEY, data!(keys::flushall), "Deletes all keys.").takes("[SYNC|ASYNC]"),
    row("flushdb", -1, WRITE, NO_KEY, data!(keys::flushall), "Deletes all keys, just as FLUSHALL does.")
        .takes("[SYNC|ASYNC]"),
    row("expire", -3, FAST_WRITE, ONE_KEY, data!(expiry::set, Seconds, Now), "Sets a lifetime in seconds.")
        .takes("key seconds [NX|XX|GT|LT]"),
    row("pexpire", -3, FAST_WRITE, ONE_KEY, data!(expiry::set, Milliseconds, Now), "Sets a lifetime in ms.")
        .takes("key milliseconds [NX|XX|GT|LT]"),
    row("expireat", -3, FAST_WRITE, ONE_KEY, data!(expiry::set, Seconds, Epoch), "Sets a deadline in seconds.")
        .takes("key unix-seconds [NX|XX|GT|LT]"),
    row("pexpireat", -3, FAST_WRITE, ONE_KEY, data!(expiry::set, Milliseconds, Epoch), "Sets a deadline in ms.")
        .takes("key unix-milliseconds [NX|XX|GT|LT]"),
    row("ttl", 2, FAST_READ, ONE_KEY, data!(expiry::get, Seconds, Now), "Gives the time left in seconds.").takes("key"),
    row("pttl", 2, FAST_READ, ONE_KEY, data!(expiry::get, Milliseconds, Now), "Gives the time left in ms.")
        .takes("key"),
    row("expiretime", 2, FAST_READ, ONE_KEY, data!(expiry::get, Seconds, Epoch), "Gives the deadline in seconds.")
        .takes("key"),
    row("pexpiretime", 2, FAST_READ, ONE_KEY, data!(expiry::get, Milliseconds, Epoch), "Gives the deadline in ms.")
        .takes("key"),
    row("persist", 2, FAST_WRITE, ONE_KEY, data!(expiry::persist), "Removes a key's deadline.").takes("key"),
    row("dump", 2, READ, ONE_KEY, data!(saves::dump), "Serializes a set in Redis's format.").takes("key"),
    row("restore", -4, GROW, ONE_KEY, data!(saves::restore), "Creates a set from the output of DUMP.")
        .takes("key ttl payload [REPLACE] [ABSTTL]"),
    row("restore-asking", -4, GROW, ONE_KEY, data!(saves::restore), "Is RESTORE, as a cluster node's MIGRATE sends it.")
        .takes("key ttl payload [REPLACE] [ABSTTL]"),
    parent("object", -2, &[
        row("object|encoding", 3, READ, SUB_KEY, data!(keys::encoding), "Gives Redis's name for a set's form.")
            .takes("key"),
        row("object|refcount", 3, READ, SUB_KEY, data!(keys::refcount), "Gives 1 for a key that exists.").takes("key"),
        help("object|help"),
    ], "Describes how a key is held."),
];

#[rustfmt::skip]
const TRANSACTIONS: &[Command] = &[
    row("multi", 1, CONTROL, NO_KEY, plain!(transactions::multi), "Starts queueing commands."),
    row("exec", 1, Flags::UNQUEUED, NO_KEY, plain!(transactions::exec), "Runs the queued commands as one."),
    row("discard", 1, CONTROL, NO_KEY, plain!(transactions::discard), "Drops the queued commands."),
    row("watch", -2, CONTROL, ALL_KEYS, plain!(transactions::watch), "Cancels the next EXEC if a key changes.")
        .takes("key [key ...]"),
    row("unwatch", 1, FAST, NO_KEY, plain!(transactions::unwatch), "Forgets the watched keys."),
];

/// A command that runs a script: in a transaction of its own, or in that of EXEC.
macro_rules! eval {
    ($name:literal, $given:expr, $access:expr, $summary:literal) => {{
        let action = Action {
            directly: |call, store| scripts::eval(call, store, $given, $access),
            in_transaction: |call, store| scripts::eval_in(call, store, $given, $access),
        };
        row($name, -3, Flags::SCRIPT, Keys::Counted { count: 2 }, action, $summary)
            .takes("script numkeys [key ...] [argument ...]")
    }};
}

#[rustfmt::skip]
const SCRIPTING: &[Command] = &[
    eval!("eval", Text, ReadWrite, "Runs a Lua script."),
    eval!("evalsha", Digest, ReadWrite, "Runs the cached script that has this SHA-1."),
    eval!("eval_ro", Text, ReadOnly, "As EVAL, but refuses writes."),
    eval!("evalsha_ro", Digest, ReadOnly, "As EVALSHA, but refuses writes."),
    parent("script", -2, &[
        row("script|load", 3, NONE, NO_KEY, plain!(scripts::load), "Caches a script, and gives its SHA-1.")
            .takes("script"),
        row("script|exists", -3, NONE, NO_KEY, plain!(scripts::exists), "Tells which scripts are cached.")
            .takes("sha1 [sha1 ...]"),
        row("script|flush", -2, NONE, NO_KEY, plain!(scripts::flush), "Empties the cache.").takes("[SYNC|ASYNC]"),
        row("script|kill", 2, NONE, NO_KEY, plain!(scripts::kill), "Stops the running scripts, and undoes them."),
        help("script|help"),
    ], "Manages scripts."),
];

#[rustfmt::skip]
const PUBSUB: &[Command] = &[
    row("publish", 3, FAST, NO_KEY, plain!(pubsub::publish), "Sends a message.").takes("channel message"),
    row("subscribe", -2, Flags::NO_MULTI, NO_KEY, plain!(pubsub::subscribe, By::Name), "Listens to channels.")
        .takes("channel [channel ...]"),
    row("psubscribe", -2, Flags::NO_MULTI, NO_KEY, plain!(pubsub::subscribe, By::Pattern), "Listens by pattern.")
        .takes("pattern [pattern ...]"),
    row("unsubscribe", -1, Flags::NO_MULTI, NO_KEY, plain!(pubsub::unsubscribe, By::Name), "Ends SUBSCRIBE.")
        .takes("[channel ...]"),
    row("punsubscribe", -1, Flags::NO_MULTI, NO_KEY, plain!(pubsub::unsubscribe, By::Pattern), "Ends PSUBSCRIBE.")
        .takes("[pattern ...]"),
    parent("pubsub", -2, &[
        row("pubsub|channels", -2, NONE, NO_KEY, plain!(pubsub::channels), "Lists the channels.").takes("[pattern]"),
        row("pubsub|numsub", -2, NONE, NO_KEY, plain!(pubsub::numsub), "Counts subscribers.").takes("[channel ...]"),
        row("pubsub|numpat", 2, NONE, NO_KEY, plain!(pubsub::numpat), "Counts the patterns."),
        help("pubsub|help"),
    ], "Reports on subscriptions."),
];

#[rustfmt::skip]
const CONNECTION: &[Command] = &[
    row("hello", -1, GREET, NO_KEY, plain!(connection::hello), "Picks the protocol and describes the server.")
        .takes("[2|3 [AUTH user password] [SETNAME name]]"),
    row("auth", -2, GREET, NO_KEY, plain!(connection::auth), "Gives the password.").takes("[user] password"),
    row("ping", -1, FAST, NO_KEY, plain!(connection::ping), "Shows that the server answers.").takes("[message]"),
    row("echo", 2, FAST, NO_KEY, plain!(connection::echo), "Repeats its argument.").takes("message"),
    row("select", 2, FAST, NO_KEY, plain!(connection::select), "Selects database 0, the only one.").takes("index"),
    row("reset", 1, LEAVE, NO_KEY, plain!(connection::reset), "Makes the connection as good as new."),
    row("quit", -1, LEAVE, NO_KEY, plain!(connection::quit), "Closes the connection."),
    parent("client", -2, &[
        row("client|id", 2, NONE, NO_KEY, plain!(clients::id), "Gives this connection's number."),
        row("client|getname", 2, NONE, NO_KEY, plain!(clients::getname), "Gives this connection's name."),
        row("client|setname", 3, NONE, NO_KEY, plain!(clients::setname), "Names this connection.").takes("name"),
        row("client|setinfo", 4, NONE, NO_KEY, plain!(clients::setinfo), "Records LIB-NAME or LIB-VER.")
            .takes("LIB-NAME|LIB-VER value"),
        row("client|info", 2, NONE, NO_KEY, plain!(clients::info), "Describes this connection."),
        row("client|list", -2, ADMIN, NO_KEY, plain!(clients::list), "Describes all connections.")
            .takes("[TYPE type|ID id ...]"),
        row("client|kill", -3, ADMIN, NO_KEY, plain!(clients::kill), "Closes connections.")
            .takes("[ID id] [ADDR address] [LADDR address] [TYPE type] [MAXAGE seconds] [SKIPME yes|no]"),
        row("client|unblock", -3, ADMIN, NO_KEY, plain!(clients::unblock), "Ends another client's blocking pop.")
            .takes("id [TIMEOUT|ERROR]"),
        row("client|reply", 3, Flags::NO_MULTI, NO_KEY, plain!(clients::reply), "Turns replies on or off.")
            .takes("ON|OFF|SKIP"),
        row("client|no-evict", 3, ADMIN, NO_KEY, plain!(clients::no_op_switch), "Does nothing: no client is evicted.")
            .takes("ON|OFF"),
        row("client|no-touch", 3, NONE, NO_KEY, plain!(clients::no_op_switch), "Does nothing: no access is recorded.")
            .takes("ON|OFF"),
        row("client|pause", -3, ADMIN, NO_KEY, plain!(replication::pause), "Holds back writes, or all commands.")
            .takes("milliseconds [WRITE|ALL]"),
        row("client|unpause", 2, ADMIN, NO_KEY, plain!(replication::unpause), "Ends a pause."),
        help("client|help"),
    ], "Inspects and manages connections."),
];

#[rustfmt::skip]
const SERVER: &[Command] = &[
    row("info", -1, REPORT, NO_KEY, data!(info::info), "Reports on the server.").takes("[section ...]"),
    row("time", 1, FAST, NO_KEY, plain!(info::time), "Gives the server's time."),
    row("role", 1, FAST, NO_KEY, plain!(replication::role), "Gives the server's role and its offset."),
    row("replicaof", 3, ADMIN, NO_KEY, plain!(replication::replicaof), "Sets the primary.").takes("host port|NO ONE"),
    row("slaveof", 3, ADMIN, NO_KEY, plain!(replication::replicaof), "Is REPLICAOF.").takes("host port|NO ONE"),
    row("wait", 3, NONE, NO_KEY, plain!(replication::wait), "Waits until replicas have all earlier writes.")
        .takes("replicas milliseconds"),
    row("replconf", -1, ADMIN, NO_KEY, plain!(replication::replconf), "Describes a replica to its primary."),
    row("psync", -3, STALL, NO_KEY, plain!(replication::sync), "Starts or resumes a replica.").takes("id offset"),
    row("sync", 1, STALL, NO_KEY, plain!(replication::sync), "Sends all data, and then each change."),
    row("save", 1, STALL, NO_KEY, plain!(saves::save), "Saves, and replies when that is done."),
    row("bgsave", -1, ADMIN, NO_KEY, plain!(saves::bgsave), "Starts a save.").takes("[SCHEDULE]"),
    row("bgrewriteaof", 1, ADMIN, NO_KEY, plain!(saves::bgrewriteaof), "Starts a save, which empties the log."),
    row("waitaof", 4, NONE, NO_KEY, plain!(saves::waitaof), "Replies once all earlier writes are on disk.")
        .takes("numlocal numreplicas timeout"),
    row("lastsave", 1, FAST, NO_KEY, plain!(saves::lastsave), "Gives the time of the last good save."),
    row("shutdown", -1, STALL, NO_KEY, plain!(saves::shutdown), "Saves, if saving is on, and stops the server.")
        .takes("[SAVE|NOSAVE] [NOW] [FORCE]"),
    parent("memory", -2, &[
        row("memory|usage", -3, READ, SUB_KEY, data!(keys::memory_usage), "Gives the bytes that a key takes.")
            .takes("key"),
        help("memory|help"),
    ], "Reports on memory."),
    parent("slowlog", -2, &[
        row("slowlog|get", -2, ADMIN.and(REPORT), NO_KEY, plain!(slowlog::get), "Gives the latest slow commands.")
            .takes("[count]"),
        row("slowlog|len", 2, ADMIN.and(REPORT), NO_KEY, plain!(slowlog::len), "Counts the entries."),
        row("slowlog|reset", 2, ADMIN.and(REPORT), NO_KEY, plain!(slowlog::reset), "Removes all entries."),
        help("slowlog|help"),
    ], "Reports commands that took long."),
    parent("config", -2, &[
        row("config|get", -3, ADMIN, NO_KEY, data!(config::get), "Gives the settings that match any pattern.")
            .takes("pattern [pattern ...]"),
        row("config|set", -4, ADMIN, NO_KEY, data!(config::set), "Changes settings: all of them, or none.")
            .takes("name value [name value ...]"),
        row("config|resetstat", 2, ADMIN.and(REPORT), NO_KEY, data!(config::resetstat), "Zeroes INFO's counters."),
        row("config|rewrite", 2, ADMIN, NO_KEY, plain!(config::rewrite), "Fails: there is no file of settings."),
        help("config|help"),
    ], "Reads and changes settings."),
    row("command", -1, NONE, NO_KEY, plain!(introspection::info), "Describes the commands.").with_subcommands(&[
        row("command|count", 2, NONE, NO_KEY, plain!(introspection::count), "Counts the commands."),
        row("command|list", -2, NONE, NO_KEY, plain!(introspection::list), "Names the commands.")
            .takes("[FILTERBY ACLCAT category|PATTERN pattern]"),
        row("command|info", -2, NONE, NO_KEY, plain!(introspection::info), "Gives arity, flags and key positions.")
            .takes("[name ...]"),
        row("command|docs", -2, NONE, NO_KEY, plain!(introspection::docs), "Says what commands do.")
            .takes("[name ...]"),
        row("command|getkeys", -3, NONE, NO_KEY, plain!(introspection::getkeys), "Picks the keys out of a request.")
            .takes("command [argument ...]"),
        help("command|help"),
    ]),
    parent("function", -2, &[
        row("function|flush", -2, NONE, NO_KEY, plain!(keys::function_flush), "Does nothing: there are no functions.")
            .takes("[SYNC|ASYNC]"),
        help("function|help"),
    ], "Exists for test harnesses: there are no functions."),
];

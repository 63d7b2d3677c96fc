//! What scripts do that Redis cannot settle: limits, rollback, isolation and the sandbox.
//! `compat/test_scripts.py` compares the rest with Redis.

use std::thread::{self, sleep};
use std::time::Duration;

use crate::harness::{Client, Server, wait_until};

/// Writes to `k` first, so that a test can tell whether the script was undone.
const WRITE: &str = "redis.call('ZADD', 'k', 1, 'written')";
const ENDLESS: &str = "while true do end";
/// Far longer than any test.
const NO_TIME_LIMIT: [&str; 2] = ["--script-time-limit", "3600000"];

fn send_eval(client: &mut Client, script: &str, keys: &[&str]) {
    let count = keys.len().to_string();
    client.send_bytes(crate::parser_laws::encode(&[&["EVAL", script, &count], keys].concat()));
}

/// Runs a script that declares the key `k`.
fn eval(client: &mut Client, script: &str) -> String {
    send_eval(client, script, &["k"]);
    client.reply()
}

#[track_caller]
fn assert_stopped(client: &mut Client, script: &str, limit: &str) {
    let reply = eval(client, &format!("{WRITE} {script}"));
    assert!(reply.ends_with(&format!("({limit}); nothing was written")), "{script}: {reply:.300}");
    client.expect("EXISTS k => :0");
}

/// Starts an endless script on `k`, and returns once it is running on a worker.
fn start_endless(server: &Server, first_line: &str) -> Client {
    let mut client = server.connect();
    send_eval(&mut client, &format!("{first_line}{WRITE} redis.log(redis.LOG_WARNING, 'started') {ENDLESS}"), &["k"]);
    wait_until("the script runs", || server.log().contains("a script says: started"));
    client
}

#[test]
fn an_error_keeps_earlier_writes() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    assert!(eval(&mut client, &format!("{WRITE} error('late')")).starts_with("-ERR user_script:1: late script: "));
    client.expect("ZSCORE k written => 1");
}

#[test]
fn keys_that_were_not_declared_are_refused() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    for call in ["'ZADD', 'u', 1, 'a'", "'ZUNIONSTORE', 'k', 2, 'k', 'u'", "'OBJECT', 'ENCODING', 'u'"] {
        let reply = eval(&mut client, &format!("return redis.pcall({call})"));
        assert_eq!(reply, "-ERR the script uses the key 'u', which is not among its KEYS");
    }
    for call in ["'ZUNION', 3, 'u'", "'ZUNIONSTORE', 'k', -1, 'u'", "'BZMPOP', 0, 'x', 'u', 'MIN'", "'FLUSHALL'"] {
        assert!(eval(&mut client, &format!("return redis.pcall({call})")).starts_with("-ERR"), "{call}");
    }
    // Nor may a script borrow the keys of the transaction around it.
    client.expect("MULTI; ZADD u 1 a => +OK; +QUEUED");
    assert_eq!(eval(&mut client, "return redis.pcall('DEL', 'u')"), "+QUEUED");
    client.expect("EXEC => [:1 -ERR the script uses the key 'u', which is not among its KEYS]");
}

#[test]
fn nothing_outlasts_the_time_limit() {
    let server = Server::start(&["--script-time-limit", "30", "--script-memory-limit", "1gb"]);
    let mut client = server.connect();
    let forever = format!("function() {ENDLESS} end");
    let shared = "local t = {} for i = 1, 60 do t = {t, t} end";
    let backtracking = "('a'):rep(60), ('a*'):rep(30) .. 'b'";
    // Its length is 2^29, though it has 30 items.
    let sparse = format!("local t = {{{}}}", (0..30).map(|bit| format!("[{}] = 1,", 1 << bit)).collect::<String>());
    for script in [
        ENDLESS.into(),
        format!("while true do pcall({forever}) end"),
        format!("pcall({forever}) return 1"),
        format!("xpcall({forever}, {forever})"),
        format!("xpcall(error, {forever})"),
        format!("while true do coroutine.resume(coroutine.create({forever})) end"),
        format!("while true do pcall(coroutine.wrap({forever})) end"),
        format!("load({forever})"),
        "local create, resume = coroutine.create, coroutine.resume
         local function f(n) if n > 0 then resume(create(f), n - 1) resume(create(f), n - 1) end end f(60)"
            .into(),
        format!("table.sort({{1, 2, 3}}, {forever})"),
        "while true do redis.pcall('ZCARD', 'k') end".into(),
        format!("pcall(string.find, {backtracking})"),
        format!("string.match({backtracking})"),
        format!("string.gmatch({backtracking})()"),
        format!("string.gsub({backtracking}, '')"),
        "string.find(('('):rep(1e6), '%b()')".into(),
        "loadstring('local a = ' .. ('x or '):rep(5e5) .. 'x')".into(),
        "table.insert({}, 2 - 2^31, 1)".into(),
        format!("{sparse} table.remove(t, 1)"),
        format!("{sparse} table.foreachi(t, coroutine.running)"),
        format!("{shared} return t"),
        format!("{shared} cjson.encode(t)"),
        "local t = {} for i = 1, 50 do t[i] = t end cmsgpack.pack(t)".into(),
    ] {
        assert_stopped(&mut client, &script, "script-time-limit");
    }
}

#[test]
fn nothing_outgrows_the_memory_limit() {
    let server = Server::start(&[&NO_TIME_LIMIT[..], &["--script-memory-limit", "4mb"]].concat());
    let mut client = server.connect();
    let many = "local s, t = ('x'):rep(1e5), {} for i = 1, 1000 do t[i] = s end";
    let grow = "function() local s = 'x' while true do s = s .. s end end";
    for script in [
        "local t = {} for i = 1, 1e9 do t[i] = i end".into(),
        "string.rep('x', 2^31 - 1)".into(),
        format!("pcall({grow}) return 1"),
        format!("xpcall({grow}, type) return 1"),
        format!("coroutine.resume(coroutine.create({grow})) return 1"),
        format!("pcall(coroutine.wrap({grow})) return 1"),
        "pcall(cjson.decode, '[' .. ('[],'):rep(2e5) .. '1]') return 1".into(),
        "pcall(loadstring, ('f{} '):rep(2e5)) return 1".into(),
        format!("{many} return t"),
        format!("{many} pcall(table.concat, t) return 1"),
        format!("{many} pcall(cjson.encode, t) return 1"),
        format!("{many} pcall(cmsgpack.pack, t) return 1"),
        format!("{many} pcall(struct.pack, ('s'):rep(1000), unpack(t)) return 1"),
        format!("{many} pcall(string.gsub, s, '.+', ('%0'):rep(1000)) return 1"),
        format!("{many} redis.pcall('ZREM', 'k', unpack(t)) return 1"),
        "redis.pcall('ZRANDMEMBER', 'k', -1e6) return 1".into(),
        "local t = {} for i = 1, 1000 do t[i] = redis.call('ZRANDMEMBER', 'k', -1000) end".into(),
    ] {
        assert_stopped(&mut client, &script, "script-memory-limit");
    }
    // Garbage is collected, and does not add up.
    assert_eq!(eval(&mut client, "for i = 1, 300 do local s = ('x'):rep(1e5) .. i end return 1"), ":1");
}

#[test]
fn memory_can_run_out_at_any_point() {
    let server = Server::start(&[&NO_TIME_LIMIT[..], &["--script-memory-limit", "1mb"]].concat());
    let mut client = server.connect();
    let work = "local t = cjson.decode(cjson.encode({a = {1, 'two'}, b = redis.call('ZRANGE', 'k', 0, -1)}))
        t = cmsgpack.unpack(cmsgpack.pack(t, struct.unpack('sd', struct.pack('sd', 'text', 1))))
        for word in ('a b'):gsub('%a', '<%0>'):gmatch('%b<>') do pcall(cjson.decode, word) end
        xpcall(function() redis.call('NOSUCH') end, tostring)
        coroutine.wrap(loadstring('return redis.pcall(\"PING\")'))()
        return t.a";
    let mut stopped = 0;
    for spare in (0..30_000).step_by(97) {
        let fill = format!(
            "local full, pad = collectgarbage('count') + 1024 - {spare} / 1024, {{('x'):rep(3e5)}}
             pad[2] = pad[1] .. pad[1] collectgarbage()
             while collectgarbage('count') < full do pad = {{pad}} end"
        );
        let reply = eval(&mut client, &format!("{fill} {work}"));
        assert!(reply == "[:1 two]" || reply.contains("script-memory-limit"), "{spare}: {reply}");
        stopped += usize::from(reply.starts_with('-'));
    }
    assert!((10..300).contains(&stopped), "{stopped} were stopped, so the range misses the limit");
}

#[test]
fn deep_nesting_is_an_error_and_no_crash() {
    let server = Server::start(&NO_TIME_LIMIT);
    let mut client = server.connect();
    // Each runs at the bottom of nearly as many C calls as Lua allows.
    for (work, reply) in [
        ("return #cjson.encode(cjson.decode(('{\"a\":'):rep(1000) .. 1 .. ('}'):rep(1000)))", ":6001"),
        ("return #cjson.encode(cjson.decode(('['):rep(1000) .. (']'):rep(1000)))", ":2000"),
        ("return cmsgpack.unpack(('\\145'):rep(1e5))", "nested too deeply"),
        ("return (('a'):rep(1e5):find(('a?'):rep(1e5)))", "pattern too complex"),
        ("return select(2, loadstring(('('):rep(1e5)))", "too many syntax levels"),
        ("return redis.call('ZCARD', 'k')", ":0"),
    ] {
        let script = format!(
            "local function nest(n) if n == 0 then {work} end return select(2, pcall(nest, n - 1)) end return nest(190)"
        );
        let got = eval(&mut client, &script);
        assert!(got.contains(reply), "{work}: {got}");
    }
    assert!(eval(&mut client, "local t = {} t[1] = t return t").contains("[-ERR reached lua stack limit]"));
    assert!(eval(&mut client, "local function f() string.gsub('a', 'a', f) end f()").contains("stack overflow"));
}

#[test]
fn a_script_changes_nothing_for_the_next() {
    let server = Server::start(&["--threads", "1"]);
    let mut client = server.connect();
    let probe =
        "return {rawget(_G, 'x') or 0, math.x or 0, math[1] or 0, ('').x or 0, KEYS, redis.call('ZSCORE', 'k', 'a')}";
    for change in [
        "x = 1",
        "rawset(_G, 'x', 1)",
        "table.insert(math, 1)",
        "getmetatable(_G).__index.x = 1",
        "getmetatable('').__index.x = 1",
        "rawget(getmetatable(''), '__index').x = 1",
        "select(2, pairs(math)).x = 1",
        "for _, library in pairs(_G) do pcall(rawset, library, 'x', 1) end",
        "setmetatable(math, {__index = function() return 1 end})",
        "loadstring('x = 1')()",
        "coroutine.wrap(function() x = 1 end)()",
        "KEYS[2] = 'u'",
        "redis.setresp(3)",
    ] {
        // In one transaction, both run on one thread.
        client.expect("MULTI => +OK");
        assert_eq!([eval(&mut client, change), eval(&mut client, probe)], ["+QUEUED"; 2]);
        let replies = client.ask("EXEC");
        assert!(replies.ends_with(" [:0 :0 :0 :0 [k] $-1]]"), "{change}: {replies}");
    }
    let mut draw_after_seed = || {
        eval(&mut client, "math.randomseed(1)");
        eval(&mut client, "return {math.random(1e9), math.random(1e9)}")
    };
    assert_ne!(draw_after_seed(), draw_after_seed());
}

#[test]
fn bytecode_is_never_loaded() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    let bytecode = eval(&mut client, "return select(2, loadstring(string.dump(function() end)))");
    assert!(bytecode.contains("unexpected symbol"), "{bytecode}");
    send_eval(&mut client, "return string.dump(function() return 1 end)", &[]);
    let bytecode = client.bulk();
    assert!(client.ask_bytes(&[b"EVAL", &bytecode, b"0"]).starts_with("-ERR Error compiling script"));
}

#[test]
fn an_endless_script_holds_up_only_the_writers_of_its_keys() {
    let server = Server::start(&[&NO_TIME_LIMIT[..], &["--threads", "1"]].concat());
    let [mut writer, mut bystander] = [(); 2].map(|()| server.connect());
    bystander.expect("ZADD k 7 a; SCRIPT KILL => :1; -NOTBUSY No scripts in execution right now.");
    let mut busy = start_endless(&server, "");
    writer.send("ZADD k 8 a");
    for _ in 0..10 {
        sleep(Duration::from_millis(5));
        bystander.expect("ZRANGE k 0 -1 WITHSCORES => [a 7]");
        send_eval(&mut bystander, "for i = 1, 1e6 do end return redis.call('ZCARD', 'u')", &["u"]);
        assert_eq!(bystander.reply(), ":0");
    }
    assert!(!busy.has_reply() && !writer.has_reply());
    bystander.expect("SCRIPT KILL => +OK");
    assert_eq!(busy.reply(), "-ERR Script killed by user with SCRIPT KILL; nothing was written");
    assert_eq!(writer.reply(), ":0");
    bystander.expect("ZRANGE k 0 -1 WITHSCORES => [a 8]");
}

#[test]
fn a_long_script_keeps_nobody_from_growing_under_maxmemory() {
    let server = Server::start(&[&NO_TIME_LIMIT[..], &["--maxmemory", "1gb"]].concat());
    let mut busy = start_endless(&server, "#!lua\n");
    server.connect().fill("big", 20_000);
    assert!(!busy.has_reply());
}

#[test]
fn a_script_that_moves_to_a_worker_takes_effect_once() {
    let server = Server::start(&NO_TIME_LIMIT);
    let mut client = server.connect();
    let count = "redis.call('ZINCRBY', 'k', 1, 'runs')";
    for (runs, work) in (1..).zip([
        "for i = 1, 5e6 do end",
        "string.rep('x', 4e6)",
        "for i = 1, 5000 do redis.call('ZCARD', 'k') end",
        "redis.log(redis.LOG_WARNING, 'once\\nmore') for i = 1, 5e6 do end",
    ]) {
        assert_eq!(eval(&mut client, &format!("local runs = {count} {work} return runs")), runs.to_string());
    }
    assert_eq!(server.log().matches("a script says: once\\nmore").count(), 1);
}

#[test]
fn a_stopped_script_undoes_the_transaction_around_it() {
    let server = Server::start(&["--script-time-limit", "20"]);
    let mut client = server.connect();
    client.expect("MULTI; ZADD u 1 a => +OK; +QUEUED");
    assert_eq!(eval(&mut client, ENDLESS), "+QUEUED");
    assert!(client.ask("EXEC").starts_with("-EXECABORT Transaction discarded because of: the script needs more"));
    client.expect("DBSIZE => :0");
}

#[test]
fn a_full_server_never_leaves_a_script_half_done() {
    let server = Server::start(&NO_TIME_LIMIT);
    let mut client = server.connect();
    client.expect("ZADD k 1 a; CONFIG SET maxmemory 1 => :1; +OK");
    assert!(eval(&mut client, WRITE).starts_with("-OOM command not allowed"));
    let reply = eval(&mut client, &format!("redis.call('DEL', 'k') pcall(function() {WRITE} end)"));
    assert_eq!(reply, "-OOM the script's writes passed 'maxmemory'; nothing was written");
    assert_eq!(eval(&mut client, &format!("#!lua flags=allow-oom\nreturn {WRITE}")), ":1");
    client.expect("ZRANGE k 0 -1 => [a written]");
}

#[test]
fn a_result_past_the_reply_limit_loses_no_member() {
    let server = Server::start(&NO_TIME_LIMIT);
    let mut client = server.connect();
    client.expect("CONFIG SET max-reply-size 1mb => +OK");
    assert_stopped(&mut client, "return ('x'):rep(2e6)", "max-reply-size");
}

#[test]
fn scripts_are_atomic_and_wake_blocked_clients() {
    let server = Server::start(&["--threads", "2"]);
    let mut waiter = server.connect();
    waiter.send("BZPOPMIN done 0");
    let step = "local n = (redis.call('ZSCORE', 'k', 'n') or 0) + 1 redis.call('ZADD', 'k', n, 'n')
                if n == 800 then redis.call('ZADD', 'done', n, 'n') end";
    thread::scope(|scope| {
        for mut client in [(); 4].map(|()| server.connect()) {
            scope.spawn(move || {
                (0..200).for_each(|_| send_eval(&mut client, step, &["k", "done"]));
                (0..200).for_each(|_| assert_eq!(client.reply(), "$-1"));
            });
        }
    });
    assert_eq!(waiter.reply(), "[done n 800]");
}

#[test]
fn the_cache_drops_evaluated_scripts_before_loaded_ones() {
    let server = Server::start(&NO_TIME_LIMIT);
    let mut client = server.connect();
    let long = |number: usize| format!("return {number} --{}", "x".repeat(3 << 20));
    let load = |client: &mut Client, script: &str| client.ask_bytes(&[b"SCRIPT", b"LOAD", script.as_bytes()]);
    assert_eq!(eval(&mut client, "return 1"), ":1");
    let loaded = load(&mut client, "return 1");
    assert_eq!(eval(&mut client, "return 2"), ":2");
    let evaluated = eval(&mut client, "return redis.sha1hex('return 2')");
    client.expect(&format!("SCRIPT EXISTS {loaded} {evaluated} => [:1 :1]"));
    (0..11).for_each(|number| assert_eq!(eval(&mut client, &long(number)), format!(":{number}")));
    client.expect(&format!("SCRIPT EXISTS {loaded} {evaluated} => [:1 :0]"));
    (0..11).for_each(|number| assert_eq!(load(&mut client, &long(number)).len(), 40));
    client.expect(&format!("EVALSHA {loaded} 0 => -NOSCRIPT No matching script. Please use EVAL."));
    assert_eq!(eval(&mut client, &" ".repeat(5 << 20)), "-ERR a script has at most 4194304 bytes");
}

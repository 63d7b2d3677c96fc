//! Statistics, the slow log, the log, signals and the environment.

use tempfile::TempDir;

use crate::harness::{Server, program, wait_until};

#[test]
fn a_command_counts_once_even_if_it_moves_to_a_worker() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.fill("big", 10_000);
    client.ask("CONFIG RESETSTAT; MULTI; ZSCORE big m1; ZSCORE no m1; ZRANGE big 0 -1; ZADD big x y; EXEC; ZCARD");
    client.ask("ZRANGE big 0 -1");
    for (field, start, end) in [
        ("cmdstat_exec", "calls=1,", "rejected_calls=0,failed_calls=0"),
        ("cmdstat_zscore", "calls=2,", "rejected_calls=0,failed_calls=0"),
        ("cmdstat_zrange", "calls=2,", "rejected_calls=0,failed_calls=0"),
        ("cmdstat_zadd", "calls=1,", "rejected_calls=0,failed_calls=1"),
        ("cmdstat_zcard", "calls=0,", "rejected_calls=1,failed_calls=0"),
    ] {
        let line = client.info(field);
        assert!(line.starts_with(start) && line.ends_with(end), "{field}:{line}");
    }
    assert!(!client.info("cmdstat_zrange").contains("usec=0,"));
    assert_eq!(
        ["keyspace_hits", "keyspace_misses", "total_error_replies"].map(|field| client.number(field)),
        [3, 1, 2]
    );
    assert_eq!(client.info("errorstat_ERR"), "count=2");
    assert!(client.number("total_net_output_bytes") > 200_000);

    client.ask("CONFIG RESETSTAT; ZADD z 1 a; ZSCORE z no; ZSCORE z no; DEL z; ZSCORE z no");
    assert_eq!(["keyspace_hits", "keyspace_misses"].map(|field| client.number(field)), [2, 1]);

    let report = client.ask("ZCARD big; CONFIG RESETSTAT; PING; INFO all");
    assert!(report.contains("total_commands_processed:2\r") && report.contains("keyspace_hits:0\r"), "{report}");
    assert!(!report.contains("errorstat_") && !client.ask("INFO").contains("cmdstat_"));
}

#[test]
fn expired_keys_are_counted_from_the_last_reset() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    client.ask("MULTI; ZADD z 1 a; PEXPIRE z 100; EXEC");
    client.await_info("expired_keys", 1);
    assert!(client.ask("CONFIG RESETSTAT; INFO stats").contains("expired_keys:0\r"));
}

#[test]
fn the_slow_log_names_the_slow_command_of_a_pipeline() {
    let server = Server::start(&["--slowlog-log-slower-than", "-1"]);
    let mut client = server.connect();
    client.fill("big", 100_000);
    client.expect("SLOWLOG LEN; CLIENT SETNAME me; CONFIG SET slowlog-log-slower-than 1000 => :0; +OK; +OK");
    client.ask("PING; ZUNIONSTORE u 2 big big; PING");
    let address = client.stream().local_addr().unwrap();
    assert!(client.ask("SLOWLOG GET").contains(&format!("[ZUNIONSTORE u 2 big big] {address} me]")));
}

#[test]
fn the_slow_log_is_bounded_and_holds_no_passwords() {
    let server = Server::start(&["--slowlog-log-slower-than", "0", "--slowlog-max-len", "5"]);
    let mut client = server.connect();
    client.ask("ECHO first; CONFIG SET timeout 0 RequirePass s3cret; AUTH s3cret; HELLO 2 AUTH default s3cret");
    client.ask(&format!("ECHO {}; EXISTS{}", "w".repeat(1000), " k".repeat(100)));
    let entries = client.ask("SLOWLOG GET -1");
    assert!(!entries.contains("s3cret") && !entries.contains("first"), "{entries}");
    for part in ["RequirePass (redacted)]", "[AUTH (redacted)]", "w... (872 more bytes)]", "k ... (70 more arguments)]"]
    {
        assert!(entries.contains(part), "{entries}");
    }
    client.expect("SLOWLOG LEN; SLOWLOG RESET; SLOWLOG LEN => :5; +OK; :1");
}

#[test]
fn the_log_level_changes_at_once() {
    let server = Server::start(&["--loglevel", "notice"]);
    let mut client = server.connect();
    for (level, shown, lines) in [("warning", "warn", 0), ("debug", "debug", 1), ("INFO", "info", 1)] {
        client.expect(&format!("CONFIG SET loglevel {level}; CONFIG GET loglevel => +OK; [loglevel {shown}]"));
        let mut stranger = server.connect();
        stranger.send_bytes("*x\r\n");
        stranger.reply();
        assert_eq!(server.log().matches("closing the connection").count(), lines);
    }
    assert!(client.ask("CONFIG SET loglevel loud").contains("must be nothing, error"));
}

#[test]
fn a_hangup_leaves_the_server_running() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    server.signal("HUP");
    wait_until("the signal has arrived", || server.log().contains("SIGHUP"));
    client.expect("PING => +PONG");
}

#[test]
fn flags_come_from_the_environment_unless_they_are_given() {
    let dir = TempDir::new().unwrap();
    let variables = [("ZSTORE_SAVE", ""), ("ZSTORE_MAX_PIPELINE_SIZE", "2mb"), ("ZSTORE_TIMEOUT", "500")];
    let server = Server::spawn(program().envs(variables).env("ZSTORE_DIR", dir.path()).args(["--timeout", "600"]));
    server
        .connect()
        .expect("CONFIG GET save max-pipeline-size timeout => [save  max-pipeline-size 2097152 timeout 600]");
    Server::spawn(program().env("ZSTORE_MAXMEMORY", "lots")).assert_fails_with("--maxmemory");

    let help = String::from_utf8(program().arg("-h").output().unwrap().stdout).unwrap();
    let flags = help.lines().filter(|line| line.trim_start().starts_with("--")).count();
    assert!(flags > 15 && help.matches("[env: ZSTORE_").count() == flags, "{help}");
}

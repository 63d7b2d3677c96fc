//! Where the server listens, and when it hangs up. `compat/test_tls.py` has the clients of TLS.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;

use tempfile::TempDir;

use crate::harness::{PATIENCE, Server};

fn converse(path: &Path, requests: &str) -> String {
    let mut stream = UnixStream::connect(path).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(format!("{requests}\nQUIT\n").as_bytes()).unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).unwrap();
    replies
}

#[test]
fn a_unix_socket_is_private_and_replaces_only_a_dead_one() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("socket");
    let flags = ["--unixsocket", path.to_str().unwrap()];
    let first = Server::start(&flags);
    assert_eq!(first.addresses(), [flags[1]], "--port 0 is off beside a Unix socket");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    Server::start(&flags).assert_fails_with("in use");
    assert_eq!(converse(&path, "ZADD z 1 a"), ":1\r\n+OK\r\n");
    drop(first);

    let mut second = Server::start(&[flags[0], flags[1], "--unixsocketperm", "660"]);
    second.addresses();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o660);
    second.signal("TERM");
    assert!(second.exit_status().success() && !path.exists());

    fs::write(&path, "data").unwrap();
    Server::start(&flags).assert_fails_with("in use");
    assert_eq!(fs::read(&path).unwrap(), b"data");
}

#[test]
#[cfg(target_os = "linux")] // Elsewhere loopback has only one IPv4 address.
fn several_addresses_serve_one_store_on_one_port() {
    let server = Server::start(&["--bind", "127.0.0.1", "127.0.0.2"]);
    let addresses = server.addresses();
    assert_eq!(addresses[0].replace(".1:", ".2:"), addresses[1]);
    Server::connect_to(&addresses[0]).expect("ZADD z 1 a => :1");
    Server::connect_to(&addresses[1]).expect("ZCARD z; CONFIG GET bind => :1; [bind 127.0.0.1 127.0.0.2]");
}

#[test]
fn the_timeout_closes_idle_clients_but_not_blocked_ones() {
    let server = Server::start(&[]);
    let [mut blocked, mut idle] = [(); 2].map(|()| server.connect());
    blocked.send("BZPOPMIN q 0");
    idle.await_info("blocked_clients", 1);
    idle.expect("CONFIG SET timeout 2 => +OK");
    assert!(idle.is_closed());
    server.connect().expect("ZADD q 1 a => :1");
    assert_eq!(blocked.reply(), "[q a 1]");
}

use tempfile::TempDir;

use crate::harness::{Server, program};

#[test]
fn it_will_not_listen_beyond_loopback_without_a_password() {
    // An address reserved for documentation, which no host has: a broken guard still exposes nothing.
    Server::start(&["--bind", "192.0.2.1"]).assert_fails_with("without a password");
    Server::start(&["--bind", "127.0.0.1 192.0.2.1"]).assert_fails_with("without a password");
    for choice in ["no", "optional"] {
        let flags = ["--bind", "192.0.2.1", "--tls-port", "0", "--tls-auth-clients", choice];
        Server::start(&flags).assert_fails_with("without a password");
    }
    // Client certificates can stand in for a password, so this one gets further.
    Server::start(&["--bind", "192.0.2.1", "--tls-port", "0"]).assert_fails_with("needs --tls-cert-file");
}

#[test]
fn nothing_runs_before_auth_and_the_password_never_shows() {
    let dir = TempDir::new().unwrap();
    let server =
        Server::spawn(program().current_dir(&dir).args(["--loglevel", "debug"]).env("ZSTORE_REQUIREPASS", "s3cret"));
    let mut client = server.connect();
    client.expect("ZADD z 1 a => -NOAUTH Authentication required.");
    assert!(client.ask("HELLO 3").starts_with("-NOAUTH"));
    for wrong in ["s3cre", "s3cret!", "s3cret\0", "s3cret\x01", "other s3cret"] {
        assert!(client.ask(&format!("AUTH {wrong}")).starts_with("-WRONGPASS"));
    }
    client.expect("AUTH s3cret; ZADD z 1 a 2 b 3 c 4 d 5 e => +OK; :5");
    assert!(!client.ask("CONFIG GET *; INFO; CLIENT LIST").contains("s3cret"));
    client.expect("CONFIG SET requirepass other; RESET; PING => +OK; +RESET; -NOAUTH Authentication required.");
    assert!(client.ask("HELLO 3 AUTH default other").starts_with("{server"));

    let help = program().arg("--help").env("ZSTORE_REQUIREPASS", "s3cret").output().unwrap().stdout;
    assert!(!(server.log() + &String::from_utf8(help).unwrap()).contains("s3cret"));
}

#[test]
fn limits_are_tighter_before_auth() {
    let server = Server::start(&["--requirepass", "s3cret"]);
    for (request, what) in [("*11\r\n", "multibulk"), ("*1\r\n$16385\r\n", "bulk")] {
        let mut client = server.connect();
        client.send_bytes(request);
        assert_eq!(client.reply(), format!("-ERR Protocol error: unauthenticated {what} length"));
        assert!(client.is_closed());
    }
}

#[test]
fn an_http_request_is_dropped_before_its_body_runs() {
    let server = Server::start(&[]);
    for head in ["POST / HTTP/1.1", "PUT / HTTP/1.0", "GET / HTTP/1.1", "Host: localhost"] {
        let mut client = server.connect();
        client.send_bytes(format!("{head}\r\n\r\nZADD z 1 a\r\n"));
        assert!(client.is_closed(), "{head}");
    }
    server.connect().expect("EXISTS z => :0");
}

#[test]
fn an_echoed_argument_cannot_forge_a_reply() {
    let server = Server::start(&[]);
    let mut client = server.connect();
    assert_eq!(client.ask_bytes(&[b"x\r\n+OK"]), "-ERR unknown command 'x  +OK'");
    client.expect("PING => +PONG");
}

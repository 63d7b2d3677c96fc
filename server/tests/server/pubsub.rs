//! Pub/Sub.

use crate::harness::{Server, wait_until};

#[test]
fn messages_reach_channels_and_patterns_in_order() {
    let server = Server::start(&[]);
    let (mut listener, mut speaker) = (server.connect(), server.connect());
    listener.expect("SUBSCRIBE news; PSUBSCRIBE n* => [subscribe news :1]; [psubscribe n* :2]");
    speaker.expect("PUBLISH news one; PUBLISH nuts two; PUBLISH other three => :2; :1; :0");
    for message in ["[message news one]", "[pmessage n* news one]", "[pmessage n* nuts two]"] {
        assert_eq!(listener.reply(), message);
    }
    drop(listener);
    wait_until("the subscriptions end", || speaker.ask("PUBLISH news four") == ":0");
}

#[test]
fn a_transaction_publishes_only_if_it_commits() {
    let server = Server::start(&["--script-time-limit", "10"]);
    let (mut listener, mut speaker) = (server.connect(), server.connect());
    listener.ask("SUBSCRIBE news");
    speaker.ask("MULTI; PUBLISH news undone");
    speaker.ask_bytes(&[b"EVAL", b"while true do end", b"0"]);
    assert!(speaker.ask("EXEC").starts_with("-EXECABORT"));
    speaker.expect("MULTI; PUBLISH news done; EXEC => +OK; +QUEUED; [:1]");
    assert_eq!(listener.reply(), "[message news done]");
}

#[test]
fn a_subscriber_that_reads_nothing_is_closed() {
    let server = Server::start(&[]);
    let (mut listener, mut speaker) = (server.connect(), server.connect());
    listener.ask("SUBSCRIBE news");
    let message = vec![b'x'; 1 << 20];
    let heard = (0..200).take_while(|_| speaker.ask_bytes(&[b"PUBLISH", b"news", &message]) == ":1").count();
    assert!((32..200).contains(&heard), "{heard}");
    assert!(server.log().contains("closing the subscriber"));
}

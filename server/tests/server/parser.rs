use zstore_server::Limits;
use zstore_server::resp::ProtocolError;
use zstore_server::resp::number::{ScoreBuffer, parse_score};

use crate::parser_laws::{check, check_score, parse};

#[test]
fn inline_requests_follow_redis_quoting() {
    let (requests, error) = parse(b"\r\n  a \"b c\\x41\\n\" 'd\\'\\n' \"\"\nx\r\n", 3, &Limits::TRUSTED);
    assert_eq!(requests, [&[&b"a"[..], b"b cA\n", b"d'\\n", b""][..], &[b"x"]]);
    assert_eq!(error, None);
}

#[test]
fn malformed_input_is_refused_after_the_good_requests_before_it() {
    for (input, expected) in [
        (&b"*x\r\n"[..], ProtocolError::ArgumentCount),
        (b"*16777217\r\n", ProtocolError::ArgumentCount),
        (b"*11111111111111111111111111", ProtocolError::ArgumentCount),
        (b"*1\r\n$-1\r\n", ProtocolError::BulkLength),
        (b"*1\r\n$536870913\r\n", ProtocolError::BulkLength),
        (b"*1\r\n:1\r\n", ProtocolError::ExpectedBulk(b':')),
        (b"*1\r\n$1\r\nabc", ProtocolError::ExpectedLineEnd),
        (b"a \"b\r\n", ProtocolError::UnbalancedQuotes),
        (b"a 'b'c\r\n", ProtocolError::UnbalancedQuotes),
        (&[b'a'; 65_537], ProtocolError::InlineTooLong),
    ] {
        let parsed = parse(&[b"PING\r\n", input].concat(), usize::MAX, &Limits::TRUSTED);
        assert_eq!(parsed, (vec![vec![b"PING".to_vec()]], Some(expected)));
    }
}

#[test]
fn claimed_lengths_allocate_nothing() {
    check(b"*16777216\r\n$536870912\r\nabc");
}

#[test]
fn no_mix_of_fragments_breaks_the_laws() {
    let fragments = "*|$|\r\n|\r\n|\n|\r|0|1|2|-|*1\r\n|*2\r\n|$1\r\na\r\n|$0\r\n\r\n|\"|'|\\|x|p|e|.| |\0|99999999999";
    let fragments: Vec<_> = fragments.split('|').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let input: String = (0..random.usize(..16)).map(|_| *random.choice(&fragments).unwrap()).collect();
        check(input.as_bytes());
    }
}

#[test]
fn scores_print_as_in_redis() {
    let texts = "0.1 1e-7 0.000001 1.2345e-5 0.00012 100000000000000000 5e+18 1.7989086819703462e+9 12345.678 \
                 -1.5 inf -inf 5e-324 1.7976931348623157e+308 4611686018427387904 12345678901234567000";
    for text in texts.split_whitespace() {
        assert_eq!(str::from_utf8(ScoreBuffer::default().format(text.parse().unwrap())).unwrap(), text);
    }
}

#[test]
fn every_score_reads_back_exactly() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..100_000 {
        check_score(f64::from_bits(random.u64(..)));
        check_score(format!("{}e{}", random.u64(..) >> random.u32(..64), random.i32(-25..25)).parse().unwrap());
    }
}

#[test]
fn scores_out_of_range_are_refused_not_rounded() {
    for text in ["nan", "1e309", "1e-400", "", " 1", "1 ", "0x", "0x1p9999", "--1"] {
        assert_eq!(parse_score(text.as_bytes()), None, "{text:?}");
    }
    for (text, score) in [("+INF", f64::INFINITY), (".5", 0.5), ("5.", 5.0), ("0e-999", 0.0), ("-0x1.8p3", -12.0)] {
        assert_eq!(parse_score(text.as_bytes()), Some(score), "{text:?}");
    }
}

//! What must hold of the parser for any input. The fuzzer checks this too.

use zstore_server::Limits;
use zstore_server::resp::number::{self, ScoreBuffer};
use zstore_server::resp::{ProtocolError, RequestReader};

pub type Request = Vec<Vec<u8>>;

/// The requests in `input`, and the error that ends them, if it arrives `piece_len` bytes at a time.
pub fn parse(input: &[u8], piece_len: usize, limits: &Limits) -> (Vec<Request>, Option<ProtocolError>) {
    let mut reader = RequestReader::default();
    let mut requests = Vec::new();
    for piece in input.chunks(piece_len) {
        reader.buffer().extend_from_slice(piece);
        loop {
            match reader.next_batch(1 + piece_len % 3, limits) {
                Err(error) => return (requests, Some(error)),
                Ok(()) if reader.batch().is_empty() => break,
                Ok(()) => requests.extend(reader.batch().iter().map(|args| args.iter().map(<[u8]>::to_vec).collect())),
            }
        }
        assert!(reader.buffer().capacity() <= 2 * input.len() + (64 << 10), "memory for bytes that never came");
    }
    (requests, None)
}

pub fn encode(request: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", request.len()).into_bytes();
    for arg in request {
        bytes.extend([format!("${}\r\n", arg.as_ref().len()).as_bytes(), arg.as_ref(), b"\r\n"].concat());
    }
    bytes
}

pub fn check(input: &[u8]) {
    let tight = Limits { bulk_len: 8, inline_len: 40, request_len: 60, ..Limits::BEFORE_AUTH };
    for limits in [&Limits::TRUSTED, &tight] {
        let whole = parse(input, usize::MAX, limits);
        for piece_len in [1, 5] {
            assert_eq!(parse(input, piece_len, limits), whole, "the cuts between reads changed the result");
        }
        for request in whole.0 {
            assert!(!request.is_empty());
            request.iter().for_each(|arg| check_numbers(arg));
            assert_eq!(parse(&encode(&request), usize::MAX, &Limits::TRUSTED), (vec![request], None));
        }
    }
    if let Some(bits) = input.first_chunk() {
        check_score(f64::from_le_bytes(*bits));
    }
}

fn check_numbers(text: &[u8]) {
    if let Some(integer) = number::parse_integer(text) {
        assert_eq!(integer.to_string().as_bytes(), text);
        assert_eq!(number::parse_cursor(text), integer.try_into().ok());
    }
    assert!(!number::parse_score_bound(text).is_some_and(f64::is_nan));
    if let Some(score) = number::parse_score(text) {
        assert!(!score.is_nan());
        check_score(score);
    }
}

pub fn check_score(score: f64) {
    if !score.is_nan() {
        assert_eq!(number::parse_score(ScoreBuffer::default().format(score)), Some(score));
    }
}

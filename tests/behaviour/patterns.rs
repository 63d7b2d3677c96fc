//! Redis's glob patterns, oddities included.

use zstore::{Pattern, ScanOptions, Store};

use crate::support::threads::watchdog;

/// A pattern, some texts that it matches, and some that it does not.
const TABLE: &[(&str, &[&str], &[&str])] = &[
    ("", &[""], &["a"]),
    ("*", &["", "a", "\0\n"], &[]),
    ("J*", &["J", "John"], &["john", "aJ", ""]),
    ("*oh*", &["oh", "John", "ooh"], &["o", "ho"]),
    ("*ab", &["ab", "aab", "abab"], &["aba", "b"]),
    ("a*a", &["aa", "aba"], &["a"]),
    ("?", &["a", "\0"], &["", "ab", "é"]),
    ("??", &["é", "ab"], &["a"]),
    ("[^a]", &["b", "^"], &["a", "", "bb"]),
    ("[!a]", &["!", "a"], &["b"]),
    ("[a-c]", &["a", "b", "c"], &["d", "-", "B"]),
    ("[c-a]", &["a", "b", "c"], &["d", "-"]),
    ("[ab", &["a", "b"], &["[", "[ab", "ab"]),
    ("[", &[], &["", "[", "a"]),
    ("[]", &[], &["", "]", "[]", "a"]),
    ("[a-]", &["]", "^", "_", "a"], &["-", "b", "\\"]),
    ("[a-]x", &["x", "_"], &["ax", "_x"]),
    ("\\*", &["*"], &["a", "\\*", ""]),
    ("[\\]]", &["]"], &["\\", "\\]"]),
    ("a\\", &["a\\"], &["a"]),
];

#[test]
fn patterns_match_as_in_redis_in_every_command_that_takes_one() {
    for &(pattern, matching, others) in TABLE {
        let store = Store::new();
        let sets = Store::new();
        for text in matching.iter().chain(others) {
            assert_eq!(
                Pattern::new(pattern).matches(text.as_bytes()),
                matching.contains(text),
                "{pattern:?} on {text:?}"
            );
            store.zadd(text, "member", 0.0).unwrap();
            sets.zadd("k", text, 0.0).unwrap();
        }

        let mut expected: Vec<_> = matching.iter().map(|text| text.as_bytes()).collect();
        expected.sort();
        let options = || ScanOptions::new().pattern(pattern);
        for mut found in [
            store.keys(pattern),
            store.scan_iter(options()).collect(),
            sets.zscan_iter("k", options()).map(|(member, _)| member.to_vec()).collect(),
        ] {
            found.sort();
            assert_eq!(found, expected, "{pattern:?}");
        }
    }
}

#[test]
fn stars_and_question_marks_agree_with_plain_recursion() {
    fn matches(pattern: &[u8], text: &[u8]) -> bool {
        match pattern {
            [] => text.is_empty(),
            [b'*', rest @ ..] => (0..=text.len()).any(|skip| matches(rest, &text[skip..])),
            [first, rest @ ..] => {
                text.first().is_some_and(|byte| first == byte || *first == b'?') && matches(rest, &text[1..])
            }
        }
    }

    let mut rng = fastrand::Rng::with_seed(1);
    let mut draw =
        |alphabet: &[u8]| -> Vec<u8> { (0..rng.usize(..8)).map(|_| *rng.choice(alphabet).unwrap()).collect() };
    for _ in 0..100_000 {
        let (pattern, text) = (draw(b"ab\xff**?"), draw(b"aab\xff"));
        assert_eq!(
            Pattern::new(&pattern).matches(&text),
            matches(&pattern, &text),
            "{} on {}",
            pattern.escape_ascii(),
            text.escape_ascii()
        );
    }
}

#[test]
fn many_stars_do_not_take_exponential_time() {
    watchdog(|| {
        let store = Store::new();
        store.zadd("k", "a".repeat(60), 0.0).unwrap();
        for pattern in ["a*".repeat(30) + "b", "[a]*".repeat(30) + "b*", "*".repeat(100_000) + "b"] {
            assert_eq!(store.zscan_iter("k", ScanOptions::new().pattern(pattern)).count(), 0);
        }
    });
}

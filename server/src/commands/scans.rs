//! ZSCAN, SCAN and KEYS.

use zstore::{Cursor, Mode, ScanOptions, Store};

use super::parse;
use crate::call::Call;
use crate::failure::{Failure, Outcome};
use crate::limits::MAX_MATCH_STEPS;
use crate::resp::{Args, Reply, number};

/// The length that the cost of matching a key is estimated from.
const TYPICAL_KEY_LEN: usize = 64;

struct Options<'a> {
    count: usize,
    pattern: Option<&'a [u8]>,
    with_scores: bool,
    /// False if TYPE names another type.
    wants_sorted_sets: bool,
}

#[derive(PartialEq)]
enum Over {
    Keys,
    Members,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>, over: Over) -> Outcome<Self> {
        let mut options = Self { count: 10, pattern: None, with_scores: true, wants_sorted_sets: true };
        while let Some(option) = args.shift() {
            match &*parse::keyword(option) {
                b"count" => match parse::integer(parse::value(&mut args)?)? {
                    ..1 => return Err(Failure::SYNTAX),
                    count => options.count = parse::size(count),
                },
                b"match" => options.pattern = Some(parse::pattern(parse::value(&mut args)?)?),
                b"type" if over == Over::Keys => {
                    options.wants_sorted_sets = parse::value(&mut args)?.eq_ignore_ascii_case(b"zset");
                }
                b"noscores" if over == Over::Members => options.with_scores = false,
                b"novalues" => return Err("ERR NOVALUES option can only be used in HSCAN".into()),
                _ => return Err(Failure::SYNTAX),
            }
        }
        Ok(options)
    }

    fn for_store(&self) -> ScanOptions {
        let options = ScanOptions::new().count(self.count);
        match self.pattern {
            Some(pattern) => options.pattern(pattern),
            None => options,
        }
    }
}

fn cursor(arg: &[u8]) -> Outcome<Cursor> {
    number::parse_cursor(arg).map(Cursor::from).ok_or_else(|| "ERR invalid cursor".into())
}

fn start_page(out: &mut Reply, next: Option<Cursor>) {
    out.array(2);
    out.bulk(itoa::Buffer::new().format(next.map_or(0, u64::from)));
}

/// Only a `?` or a class between two stars can take time in proportion to both the pattern and the
/// member. With both very long, one match would run for minutes.
fn check_match_steps(pattern: &[u8], member_len: usize) -> Outcome {
    let may_be_slow =
        || memchr::memchr_iter(b'*', pattern).nth(1).is_some() && memchr::memchr2(b'?', b'[', pattern).is_some();
    if pattern.len() as u64 * member_len as u64 > MAX_MATCH_STEPS && may_be_slow() {
        return Err(format!("ERR pattern is too long to match against members of up to {member_len} bytes").into());
    }
    Ok(())
}

pub fn zscan<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let key = &call.args[1];
    let cursor = cursor(&call.args[2])?;
    let options = match Options::parse(call.args.tail(3), Over::Members) {
        // Redis looks at the key first.
        Err(_) if !store.exists(key) => {
            start_page(call.out, None);
            call.out.array(0);
            return Ok(());
        }
        options => options?,
    };
    call.work.spend_on_reading(options.count, || store.zcard(key))?;
    if let Some(pattern) = options.pattern {
        let member_len = call.server.longest_member();
        check_match_steps(pattern, member_len)?;
        call.work.spend_on_matching(pattern, member_len, options.count, || store.zcard(key))?;
    }

    let page = store.zscan(key, cursor, &options.for_store());
    start_page(call.out, page.next_cursor());
    if options.with_scores {
        call.out.array(page.len() * 2);
        for (member, score) in page.iter() {
            call.out.bulk(member);
            call.out.score_as_bulk(score);
        }
    } else {
        call.reply_members(&page, false);
    }
    Ok(())
}

pub fn scan<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let cursor = cursor(&call.args[1])?;
    let options = Options::parse(call.args.tail(2), Over::Keys)?;
    if !options.wants_sorted_sets {
        start_page(call.out, None);
        call.out.array(0);
        return Ok(());
    }
    spend_on_keys(call, store, options.pattern.unwrap_or_default(), options.count)?;
    let page = store.scan(cursor, &options.for_store());
    start_page(call.out, page.next_cursor());
    call.out.array(page.len());
    page.iter().for_each(|key| call.out.bulk(key));
    Ok(())
}

pub fn keys<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let pattern = parse::pattern(&call.args[1])?;
    spend_on_keys(call, store, pattern, usize::MAX)?;
    call.out.bulks(store.keys(pattern).iter());
    Ok(())
}

fn spend_on_keys<M: Mode>(call: &Call<'_>, store: &Store<M>, pattern: &[u8], count: usize) -> Outcome {
    if pattern.len() > TYPICAL_KEY_LEN {
        return call.work.heavy();
    }
    call.work.spend_on_matching(pattern, TYPICAL_KEY_LEN, count, || store.dbsize())
}

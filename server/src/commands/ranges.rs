//! Listing, counting, storing and removing ranges.

use std::ops::Bound;

use zstore::{End, Interval, LexBound, LexRange, Mode, Query, RankRange, ScoreRange, Store};

use super::parse;
use crate::call::Call;
use crate::failure::{Failure, Outcome};
use crate::resp::{Args, number};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

/// A range, and the most members that it can hold whatever the set.
struct Bounded<'a> {
    interval: Interval<'a>,
    most: usize,
}

impl By {
    #[inline]
    fn parse<'a>(self, min: &'a [u8], max: &'a [u8]) -> Outcome<Bounded<'a>> {
        let (interval, most) = match self {
            By::Rank => {
                let (start, stop) = (rank(min)?, rank(max)?);
                let most = match (start < 0, stop < 0) {
                    (false, true) => usize::MAX,
                    (true, false) => start.unsigned_abs(),
                    _ => start.abs_diff(stop).saturating_add(1),
                };
                (RankRange::new(start, stop).into(), most)
            }
            By::Score => (ScoreRange::new((score_bound(min)?, score_bound(max)?))?.into(), usize::MAX),
            By::Lex => (LexRange::new(lex_bound(min)?, lex_bound(max)?).into(), usize::MAX),
        };
        Ok(Bounded { interval, most })
    }
}

fn rank(arg: &[u8]) -> Outcome<isize> {
    Ok(parse::integer(arg)?.clamp(isize::MIN as i64, isize::MAX as i64) as isize)
}

fn score_bound(arg: &[u8]) -> Outcome<Bound<f64>> {
    let bound = match arg {
        [b'(', score @ ..] => number::parse_score_bound(score).map(Bound::Excluded),
        score => number::parse_score_bound(score).map(Bound::Included),
    };
    bound.ok_or_else(|| "ERR min or max is not a float".into())
}

fn lex_bound(arg: &[u8]) -> Outcome<LexBound<'_>> {
    match arg {
        b"-" => Ok(LexBound::Lowest),
        b"+" => Ok(LexBound::Highest),
        [b'[', member @ ..] => Ok(LexBound::Included(member)),
        [b'(', member @ ..] => Ok(LexBound::Excluded(member)),
        _ => Err("ERR min or max not valid string range item".into()),
    }
}

/// The options of ZRANGE. Its older spellings settle some of them beforehand.
#[derive(Default)]
struct Options {
    by: Option<By>,
    from: Option<End>,
    /// ZRANGESTORE has no WITHSCORES.
    storing: bool,
    with_scores: bool,
}

struct Selection<'a> {
    query: Query<'a>,
    range: Bounded<'a>,
    offset: usize,
    with_scores: bool,
}

impl Options {
    /// `args` starts with the two ends of the range.
    #[inline]
    fn parse(mut self, args: Args<'_>) -> Outcome<Selection<'_>> {
        let mut rest = args;
        let (first, second) = (parse::value(&mut rest)?, parse::value(&mut rest)?);
        let (mut offset, mut limit) = (0, -1);
        while let Some(option) = rest.shift() {
            match &*parse::keyword(option) {
                b"withscores" if !self.storing => self.with_scores = true,
                b"limit" if rest.len() >= 2 => {
                    (offset, limit) = (parse::integer(&rest[0])?, parse::integer(&rest[1])?);
                    rest = rest.tail(2);
                }
                b"rev" if self.from.is_none() => self.from = Some(End::Max),
                b"byscore" if self.by.is_none() => self.by = Some(By::Score),
                b"bylex" if self.by.is_none() => self.by = Some(By::Lex),
                _ => return Err(Failure::SYNTAX),
            }
        }
        let (by, reverse) = (self.by.unwrap_or(By::Rank), self.from == Some(End::Max));
        if by == By::Rank && limit != -1 {
            return Err("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX".into());
        } else if by == By::Lex && self.with_scores {
            return Err("ERR syntax error, WITHSCORES not supported in combination with BYLEX".into());
        }

        let mut range = if reverse && by != By::Rank { by.parse(second, first) } else { by.parse(first, second) }?;
        // A negative offset selects nothing, and a negative limit everything.
        let offset = if by == By::Rank { 0 } else { offset.try_into().unwrap_or(usize::MAX) };
        let limit = limit.try_into().unwrap_or(usize::MAX);
        range.most = range.most.min(limit);
        let query = Query::new(range.interval).offset(offset).limit(limit);
        Ok(Selection { query: if reverse { query.rev() } else { query }, range, offset, with_scores: self.with_scores })
    }
}

impl Bounded<'_> {
    /// The members in the range, or for a small set, where it is quicker, all of its members.
    fn estimate<M: Mode>(&self, store: &Store<M>, key: &[u8]) -> usize {
        match store.zcard(key) {
            small @ ..=256 => small,
            _ => store.zcount(key, self.interval),
        }
    }
}

impl Selection<'_> {
    fn estimate<M: Mode>(&self, store: &Store<M>, key: &[u8]) -> usize {
        self.range.estimate(store, key).saturating_sub(self.offset)
    }
}

pub fn zrange<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    list_with(call, store, Options::default())
}

pub fn list<M: Mode>(call: &mut Call<'_>, store: &Store<M>, by: By, from: End) -> Outcome {
    list_with(call, store, Options { by: Some(by), from: Some(from), ..Options::default() })
}

fn list_with<M: Mode>(call: &mut Call<'_>, store: &Store<M>, options: Options) -> Outcome {
    let key = &call.args[1];
    let selection = options.parse(call.args.tail(2))?;
    call.work.spend_on_reading(selection.range.most, || selection.estimate(store, key))?;
    let members = store.zrange_by(key, selection.query);
    call.found_key = !members.is_empty();
    call.reply_members(&members, selection.with_scores);
    Ok(())
}

pub fn zrangestore<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let (destination, source) = (&call.args[1], &call.args[2]);
    let selection = Options { storing: true, ..Options::default() }.parse(call.args.tail(3))?;
    call.work.spend_on_writing(selection.range.most, || selection.estimate(store, source))?;
    call.out.count(store.zrangestore(destination, source, selection.query)?);
    Ok(())
}

pub fn count<M: Mode>(call: &mut Call<'_>, store: &Store<M>, by: By) -> Outcome {
    let range = by.parse(&call.args[2], &call.args[3])?;
    let count = store.zcount(&call.args[1], range.interval);
    call.found_key = count > 0;
    call.out.count(count);
    Ok(())
}

pub fn remove<M: Mode>(call: &mut Call<'_>, store: &Store<M>, by: By) -> Outcome {
    let key = &call.args[1];
    let range = by.parse(&call.args[2], &call.args[3])?;
    call.work.spend_on_writing(range.most, || range.estimate(store, key))?;
    call.out.count(store.zremrange(key, range.interval));
    Ok(())
}

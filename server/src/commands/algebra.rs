//! Unions, intersections and differences.

use zstore::{Aggregate, Mode, Sources, Store};

use super::parse;
use crate::call::Call;
use crate::failure::{Failure, Outcome};
use crate::resp::{Args, number};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Union,
    Intersection,
    Difference,
}

/// Splits the counted keys at the start of `args` from the options after them.
fn keys_and_options<'a>(call: &Call<'_>, args: Args<'a>) -> Outcome<(Args<'a>, Args<'a>)> {
    let count = parse::integer(&args[0])?;
    if count < 1 {
        return Err(format!("ERR at least 1 input key is needed for '{}' command", call.name()).into());
    }
    parse::keys_and_options(args.tail(1), parse::size(count))
}

struct Request<'a> {
    keys: Args<'a>,
    sources: Sources,
    with_scores: bool,
}

impl Operation {
    fn parse<'a>(self, call: &Call<'a>, storing: bool) -> Outcome<Request<'a>> {
        let (keys, mut options) = keys_and_options(call, call.args.tail(1 + usize::from(storing)))?;
        let (mut weighted, mut aggregate, mut with_scores) = (None, Aggregate::Sum, false);
        while let Some(option) = options.shift() {
            match &*parse::keyword(option) {
                b"weights" if self != Self::Difference => {
                    let weights;
                    (weights, options) = parse::keys_and_options(options, keys.len())?;
                    let weights: Option<Vec<_>> = weights.iter().map(number::parse_score).collect();
                    weighted = Some(keys.iter().zip(weights.ok_or("ERR weight value is not a float")?));
                }
                b"aggregate" if self != Self::Difference => {
                    aggregate = match &*parse::keyword(parse::value(&mut options)?) {
                        b"sum" => Aggregate::Sum,
                        b"min" => Aggregate::Min,
                        b"max" => Aggregate::Max,
                        b"count" => Aggregate::Count,
                        _ => return Err(Failure::SYNTAX),
                    }
                }
                b"withscores" if !storing => with_scores = true,
                _ => return Err(Failure::SYNTAX),
            }
        }
        let sources = weighted.map_or_else(|| Ok(Sources::new(keys.iter())), Sources::weighted)?;
        Ok(Request { keys, sources: sources.aggregate(aggregate), with_scores })
    }

    /// How many members the operation merges or looks up.
    fn members<M: Mode>(self, store: &Store<M>, keys: Args<'_>) -> usize {
        let mut sizes = keys.iter().map(|key| store.zcard(key));
        let each_looked_up = |size: Option<usize>| size.unwrap_or(0).saturating_mul(keys.len());
        match self {
            Self::Union => sizes.fold(0, usize::saturating_add),
            Self::Intersection => each_looked_up(sizes.min()),
            Self::Difference => each_looked_up(sizes.next()),
        }
    }
}

pub fn list<M: Mode>(call: &mut Call<'_>, store: &Store<M>, operation: Operation) -> Outcome {
    let Request { keys, sources, with_scores } = operation.parse(call, false)?;
    call.work.spend_on_writing(usize::MAX, || operation.members(store, keys))?;
    let members = match operation {
        Operation::Union => store.zunion(&sources),
        Operation::Intersection => store.zinter(&sources),
        Operation::Difference => store.zdiff(keys.iter()),
    };
    call.reply_members(&members, with_scores);
    Ok(())
}

pub fn store<M: Mode>(call: &mut Call<'_>, store: &Store<M>, operation: Operation) -> Outcome {
    let Request { keys, sources, .. } = operation.parse(call, true)?;
    call.work.spend_on_writing(usize::MAX, || operation.members(store, keys))?;
    let destination = &call.args[1];
    call.out.count(match operation {
        Operation::Union => store.zunionstore(destination, &sources),
        Operation::Intersection => store.zinterstore(destination, &sources),
        Operation::Difference => store.zdiffstore(destination, keys.iter()),
    }?);
    Ok(())
}

pub fn zintercard<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let (keys, mut options) = keys_and_options(call, call.args.tail(1))?;
    let mut limit = 0;
    while let Some(option) = options.shift() {
        if !option.eq_ignore_ascii_case(b"limit") {
            return Err(Failure::SYNTAX);
        }
        limit = parse::count(parse::value(&mut options)?, 0, "ERR LIMIT can't be negative")?;
    }
    call.work.spend_on_reading(usize::MAX, || Operation::Intersection.members(store, keys))?;
    call.out.count(store.zintercard(keys.iter(), (limit > 0).then_some(limit)));
    Ok(())
}

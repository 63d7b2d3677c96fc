//! Commands on named members, and random draws.

use smallvec::SmallVec;
use zstore::{AddIf, End, Mode, Store};

use super::parse;
use crate::call::Call;
use crate::failure::{Failure, Outcome};
use crate::resp::Args;

#[derive(Default)]
struct AddOptions {
    nx: bool,
    xx: bool,
    gt: bool,
    lt: bool,
    ch: bool,
    incr: bool,
}

impl AddOptions {
    /// Takes the options off the front of `args`.
    #[inline]
    fn parse(mut self, args: &mut Args<'_>) -> Self {
        // Most requests go straight on to a score, which this first test spares a closer look.
        while let Some(arg @ [b'A'..=b'z', ..]) = args.get(0) {
            *match &*parse::keyword(arg) {
                b"nx" => &mut self.nx,
                b"xx" => &mut self.xx,
                b"gt" => &mut self.gt,
                b"lt" => &mut self.lt,
                b"ch" => &mut self.ch,
                b"incr" => &mut self.incr,
                _ => break,
            } = true;
            args.shift();
        }
        self
    }

    #[inline]
    fn condition(&self) -> Outcome<AddIf> {
        Ok(match (self.nx, self.xx, self.gt, self.lt) {
            (false, false, false, false) => AddIf::Always,
            (true, false, false, false) => AddIf::Absent,
            (false, true, false, false) => AddIf::Present,
            (false, false, true, false) => AddIf::Greater,
            (false, false, false, true) => AddIf::Less,
            (false, true, true, false) => AddIf::PresentAndGreater,
            (false, true, false, true) => AddIf::PresentAndLess,
            (true, true, ..) => return Err("ERR XX and NX options at the same time are not compatible".into()),
            _ => return Err("ERR GT, LT, and/or NX options at the same time are not compatible".into()),
        })
    }
}

pub fn zadd<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    add(call, store, AddOptions::default())
}

pub fn zincrby<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    add(call, store, AddOptions { incr: true, ..AddOptions::default() })
}

fn add<M: Mode>(call: &mut Call<'_>, store: &Store<M>, options: AddOptions) -> Outcome {
    let (key, mut pairs) = (&call.args[1], call.args.tail(2));
    let options = options.parse(&mut pairs);
    if pairs.is_empty() || !pairs.len().is_multiple_of(2) {
        return Err(Failure::SYNTAX);
    }
    let condition = options.condition()?;
    if options.incr && pairs.len() > 2 {
        return Err("ERR INCR option supports a single increment-element pair".into());
    }
    let mut members = SmallVec::<[_; 8]>::new();
    for (score, member) in pairs.pairs() {
        members.push((member, parse::score(score)?));
        call.server.note_member(member);
    }
    match members[..] {
        [(member, step)] if options.incr => call.out.optional_score(store.zincr_with(key, member, step, condition)?),
        [(member, score)] if condition == AddIf::Always && !options.ch => {
            call.out.count(store.zadd(key, member, score)?);
        }
        _ => {
            let result = store.zadd_with(key, members, condition)?;
            call.out.count(result.added + if options.ch { result.updated } else { 0 });
        }
    }
    Ok(())
}

pub fn zrem<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.out.count(store.zrem_multiple(&call.args[1], call.args.tail(2).iter()));
    Ok(())
}

pub fn zcard<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let len = store.zcard(&call.args[1]);
    call.found_key = len > 0;
    call.out.count(len);
    Ok(())
}

pub fn zscore<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let score = store.zscore(&call.args[1], &call.args[2]);
    call.found_key = score.is_some();
    call.out.optional_score(score);
    Ok(())
}

pub fn zmscore<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let scores = store.zmscore(&call.args[1], call.args.tail(2).iter());
    call.found_key = scores.iter().any(Option::is_some);
    call.out.array(scores.len());
    scores.into_iter().for_each(|score| call.out.optional_score(score));
    Ok(())
}

pub fn zrank<M: Mode>(call: &mut Call<'_>, store: &Store<M>, from: End) -> Outcome {
    if call.args.len() > 4 {
        return Err(Failure::arity(&call.name()));
    }
    let with_score = parse::flag(call.args.tail(3), b"withscore")?;
    let (key, member) = (&call.args[1], &call.args[2]);
    let standing = match from {
        End::Min => store.zrank_withscore(key, member),
        End::Max => store.zrevrank_withscore(key, member),
    };
    call.found_key = standing.is_some();
    match (standing, with_score) {
        (Some((rank, _)), false) => call.out.count(rank),
        (None, false) => call.out.null(),
        (Some((rank, score)), true) => {
            call.out.array(2);
            call.out.count(rank);
            call.out.score(score);
        }
        (None, true) => call.out.null_array(),
    }
    Ok(())
}

pub fn zrandmember<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let key = &call.args[1];
    let Some(count) = call.args.get(2) else {
        call.work.spend_on_reading(1, || 1)?;
        call.out.optional_bulk(store.zrandmember(key, 1).first().map(|(member, _)| member));
        return Ok(());
    };
    let count = parse::integer_in(count, -i64::MAX..=i64::MAX)?;
    let with_scores = parse::flag(call.args.tail(3), b"withscores")?;
    if with_scores && count.abs() > i64::MAX / 2 {
        return Err("ERR value is out of range".into());
    }
    let size = parse::size(count);
    // Each draw is a descent of the order index, which costs about as much as a write.
    call.work.spend_on_writing(size, || if count < 0 { size } else { store.zcard(key) })?;
    let members = if count < 0 { store.zrandmember_repeating(key, size)? } else { store.zrandmember(key, size) };
    call.reply_members(&members, with_scores);
    Ok(())
}

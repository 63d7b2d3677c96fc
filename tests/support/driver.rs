//! Runs commands on the real store, a transaction or a snapshot.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Duration;

use zstore::{
    Cursor, End, Interval, LexBound, LexRange, ManualClock, Members, Mode, Page, PositionRange, Query, RankRange,
    ScanOptions, ScoreRange, Snapshot, Sources, Store, Transaction,
};

use super::command::{Algebra, Bytes, Command, Edge, Ending, Inputs, KeyCommand, Read, Selection, Span, Step};
use super::reply::Reply;
use super::{pages, time};

/// A store and a snapshot name their reads alike, but only the store takes a key.
macro_rules! read {
    ($read:expr, $target:ident $(, $key:ident)?) => {
        match $read {
            Read::Card => $target.zcard($($key)?).into(),
            Read::Score(member) => $target.zscore($($key,)? member).into(),
            Read::Scores(members) => Reply::list($target.zmscore($($key,)? members)),
            Read::Rank(End::Min, member) => $target.zrank($($key,)? member).into(),
            Read::Rank(End::Max, member) => $target.zrevrank($($key,)? member).into(),
            Read::RankWithScore(End::Min, member) => $target.zrank_withscore($($key,)? member).into(),
            Read::RankWithScore(End::Max, member) => $target.zrevrank_withscore($($key,)? member).into(),
            Read::Range(End::Min, start, stop) => $target.zrange($($key,)? *start, *stop).into(),
            Read::Range(End::Max, start, stop) => $target.zrevrange($($key,)? *start, *stop).into(),
            Read::RangeBy(selection) => $target.zrange_by($($key,)? query(selection)).into(),
            Read::Count(span) => $target.zcount($($key,)? interval(span)).into(),
            Read::Sample(count) => $target.zrandmember($($key,)? *count).into(),
            Read::SampleRepeating(count) => $target.zrandmember_repeating($($key,)? *count).into(),
        }
    };
}

pub fn read_snapshot(snapshot: &Snapshot, read: &Read) -> Reply {
    read!(read, snapshot)
}

pub fn step(store: &Store, clock: &ManualClock, step: &Step) -> Reply {
    match step {
        Step::Command(command) => run(store, command),
        Step::Transaction(commands, ending) => transact(store, commands, *ending),
        Step::BlockingPop(keys, end, count) => store.bzmpop(keys, *end, *count, Some(Duration::ZERO)).into(),
        Step::SnapshotAll => {
            let mut all = store.snapshot_all();
            all.sort_by(|a, b| a.0.cmp(&b.0));
            Reply::list(all.iter().map(|(key, set)| (Bytes::new(key), (Reply::members(set.iter()), set.deadline()))))
        }
        Step::AdvanceClock(by) => {
            clock.advance(Duration::from_millis(*by));
            Reply::Nil
        }
    }
}

/// Returns what the commands answered inside, however the transaction ends.
fn transact(store: &Store, commands: &[Command], ending: Ending) -> Reply {
    let body = |tx: &Transaction<'_>| {
        let replies = Reply::list(commands.iter().map(|command| run(tx, command)));
        match ending {
            Ending::Commit => Ok(replies),
            Ending::Err => Err(replies),
            // Unwinds like `panic!`, without printing.
            Ending::Panic => resume_unwind(Box::new(replies)),
        }
    };
    let keys = commands.iter().flat_map(Command::keys);
    let flushes = commands.iter().any(|command| matches!(command, Command::FlushAll));
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        if flushes { store.flushing_transaction(keys, body) } else { store.transaction(keys, body) }
    }));
    match (ending, outcome) {
        (Ending::Commit, Ok(Ok(replies))) | (Ending::Err, Ok(Err(replies))) => replies,
        (_, Ok(other)) => panic!("asked for {ending:?}, but the transaction returned {other:?}"),
        (_, Err(payload)) => *payload.downcast().unwrap_or_else(|other| resume_unwind(other)),
    }
}

fn run<M: Mode>(store: &Store<M>, command: &Command) -> Reply {
    use Command::*;
    match command {
        Key(key, command) => run_on_key(store, key, command),
        PopFirst(keys, end, count) => store.zmpop(keys, *end, *count).into(),
        RangeStore(from, selection, to) => store.zrangestore(to, from, query(selection)).into(),
        Combine(Algebra::Union(inputs)) => store.zunion(&sources(inputs)).into(),
        Combine(Algebra::Inter(inputs)) => store.zinter(&sources(inputs)).into(),
        Combine(Algebra::Diff(keys)) => store.zdiff(keys).into(),
        CombineStore(Algebra::Union(inputs), to) => store.zunionstore(to, &sources(inputs)).into(),
        CombineStore(Algebra::Inter(inputs), to) => store.zinterstore(to, &sources(inputs)).into(),
        CombineStore(Algebra::Diff(keys), to) => store.zdiffstore(to, keys).into(),
        InterCard(keys, limit) => store.zintercard(keys, *limit).into(),
        DelMultiple(keys) => store.del_multiple(keys).into(),
        ExistsMultiple(keys) => store.exists_multiple(keys).into(),
        Rename(from, to) => store.rename(from, to).into(),
        RenameNx(from, to) => store.rename_nx(from, to).into(),
        Copy(from, to) => store.copy(from, to).into(),
        CopyNx(from, to) => store.copy_nx(from, to).into(),
        FlushAll => {
            store.flushall();
            Reply::Nil
        }
        ScanKeys(count) => sorted_keys(scan_keys(store, *count)),
        KeysWithPrefix(prefix) => sorted_keys(store.keys(starting_with(prefix))),
        RandomKey => store.randomkey().map(Bytes::new).into(),
        DbSize => store.dbsize().into(),
        ExpiringKeys => store.expiring_keys().into(),
    }
}

fn run_on_key<M: Mode>(store: &Store<M>, key: &Bytes, command: &KeyCommand) -> Reply {
    use KeyCommand as C;
    match command {
        C::Read(read) => read!(read, store, key),
        C::ReadSnapshot(read) => read_snapshot(&store.snapshot(key), read),
        C::Add(member, score) => store.zadd(key, member, *score).into(),
        C::AddMultiple(pairs) => store.zadd_multiple(key, pairs.iter().cloned()).into(),
        C::AddWith(pairs, condition) => store.zadd_with(key, pairs.iter().cloned(), *condition).into(),
        C::Incr(member, by) => store.zincr(key, member, *by).into(),
        C::IncrWith(member, by, condition) => store.zincr_with(key, member, *by, *condition).into(),
        C::Load(pairs, deadline) => {
            let mut members = Members::new();
            pairs.iter().for_each(|(member, score)| members.push(member, *score));
            store.zload(key, &members, deadline.map(time)).into()
        }
        C::Rem(member) => store.zrem(key, member).into(),
        C::RemMultiple(members) => store.zrem_multiple(key, members).into(),
        C::RemRange(span) => store.zremrange(key, interval(span)).into(),
        C::Pop(End::Min, count @ ..=1) => store.zpopmin(key, *count).into(),
        C::Pop(End::Max, count @ ..=1) => store.zpopmax(key, *count).into(),
        C::Pop(end, count) => store.zpop(key, *end, *count).into(),
        C::Del => store.del(key).into(),
        C::Exists => store.exists(key).into(),
        C::Expire(after) => store.expire(key, Duration::from_millis(*after)).into(),
        C::ExpireAt(at) => store.expire_at(key, time(*at)).into(),
        C::ExpireWith(at, condition) => store.expire_with(key, time(*at), *condition).into(),
        C::Persist => store.persist(key).into(),
        C::Ttl => store.ttl(key).into(),
        C::ExpireTime => store.expire_time(key).into(),
        C::Scan { count, prefix, parts } => {
            let mut options = ScanOptions::new().count(*count);
            if let Some(prefix) = prefix {
                options = options.pattern(starting_with(prefix));
            }
            let pages = scan_members(store, key, &options, *parts);
            let mut found: Vec<_> = pages.iter().flat_map(|page| page.iter()).collect();
            found.sort_by_key(|(member, _)| *member);
            Reply::members(found)
        }
    }
}

fn scan_members<M: Mode>(store: &Store<M>, key: &[u8], options: &ScanOptions, parts: Option<usize>) -> Vec<Page> {
    let Some(parts) = parts else {
        return pages(|cursor| store.zscan(key, cursor, options)).collect();
    };
    let scan = |range| pages(move |cursor| store.zscan_range(key, range, cursor, options));
    PositionRange::ALL.split(parts).flat_map(scan).collect()
}

pub fn scan_keys<M: Mode>(store: &Store<M>, count: usize) -> Vec<Vec<u8>> {
    let options = ScanOptions::new().count(count);
    let (mut keys, mut next) = (Vec::new(), Some(Cursor::START));
    while let Some(cursor) = next {
        let page = store.scan(cursor, &options);
        keys.extend(page.iter().map(<[u8]>::to_vec));
        next = page.next_cursor();
        assert!(next.is_none_or(|next| (u64::from(cursor) + 1..1 << 53).contains(&u64::from(next))));
    }
    keys
}

fn sorted_keys(mut keys: Vec<Vec<u8>>) -> Reply {
    keys.sort();
    Reply::list(keys.into_iter().map(Bytes::new))
}

fn starting_with(prefix: &[u8]) -> Vec<u8> {
    prefix.iter().flat_map(|&byte| [b'\\', byte]).chain([b'*']).collect()
}

fn interval(span: &Span) -> Interval<'_> {
    fn bound(edge: &Edge) -> LexBound<'_> {
        match edge {
            Edge::Lowest => LexBound::Lowest,
            Edge::Highest => LexBound::Highest,
            Edge::Included(member) => LexBound::Included(member),
            Edge::Excluded(member) => LexBound::Excluded(member),
        }
    }
    match span {
        Span::Rank(start, stop) => RankRange::new(*start, *stop).into(),
        Span::Score(min, max) => ScoreRange::new((*min, *max)).unwrap().into(),
        Span::Lex(min, max) => LexRange::new(bound(min), bound(max)).into(),
    }
}

pub fn query(selection: &Selection) -> Query<'_> {
    let mut query = Query::new(interval(&selection.span));
    if selection.reverse {
        query = query.rev();
    }
    if let Some(offset) = selection.offset {
        query = query.offset(offset);
    }
    if let Some(limit) = selection.limit {
        query = query.limit(limit);
    }
    if let Some((score, member)) = &selection.after {
        query = query.after(*score, member).unwrap();
    }
    query
}

fn sources(inputs: &Inputs) -> Sources {
    let sources = match &inputs.weights {
        Some(weights) => Sources::weighted(inputs.keys.iter().zip(weights.iter().copied())).unwrap(),
        None => Sources::new(&inputs.keys),
    };
    match inputs.aggregate {
        Some(aggregate) => sources.aggregate(aggregate),
        None => sources,
    }
}

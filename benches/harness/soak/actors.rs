//! The soak's threads. Each repeats one round of work, and checks what must
//! hold whatever the others are doing.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rand::RngExt;
use rand::rngs::SmallRng;
use rayon::prelude::*;
use zstore::{Error, Member, Members, Query, RankRange, ScanOptions, ScoreRange, Sources, Store};

use crate::contenders::ScanPlan;
use crate::names::Names;
use crate::threads::Stop;
use crate::verify::{AUDITED_KEY, AuditedSet};

/// Transfers keep the balances' sum at zero.
const ACCOUNTS: [&str; 4] = ["account:0", "account:1", "account:2", "account:3"];
/// One set, always under exactly one of these names.
const ALIASES: [&str; 2] = ["alias:0", "alias:1"];
/// Members that are only ever written together, with one score.
const TWINS: [&str; 3] = ["twin:0", "twin:1", "twin:2"];
const JOBS: usize = 1024;
const LIMIT: usize = 20;

pub struct Actor {
    pub name: &'static str,
    pub round: fn(&World<'_>, &mut SmallRng) -> Result<()>,
}

pub fn all() -> Vec<Actor> {
    let actor = |name, round| Actor { name, round };
    vec![
        actor("churn, first half", |world, rng| churn(world, 0, rng)),
        actor("churn, second half", |world, rng| churn(world, 1, rng)),
        actor("scans", scan),
        actor("snapshots", snapshot),
        actor("counter, first", count),
        actor("counter, second", count),
        actor("transfers and renames, first", transfer_and_rename),
        actor("transfers and renames, second", transfer_and_rename),
        actor("multi-key reads", read_many_keys),
        actor("whole-store reads", read_whole_store),
        actor("job producer", produce),
        actor("blocking worker, first", consume),
        actor("blocking worker, second", consume),
        actor("rate limiter, first", limit),
        actor("rate limiter, second", limit),
        actor("expiry", expire),
        actor("loads, algebra and removals", reshape),
    ]
}

pub struct World<'a> {
    store: &'a Store,
    members: &'a Names,
    audited: AuditedSet<'a, Store>,
    increments: AtomicU64,
    queued: Vec<AtomicBool>,
    serial: AtomicU64,
}

impl<'a> World<'a> {
    pub fn new(store: &'a Store, members: &'a Names) -> Result<Self> {
        for key in ACCOUNTS {
            store.zadd(key, "balance", 0.0)?;
        }
        store.zadd(ALIASES[0], "member", 0.0)?;
        store.zadd_multiple("shared", TWINS.map(|twin| (twin, 0.0)))?;
        // Enough members for the large form.
        store.zadd_multiple("shared", (0..1000).map(|index| (index.to_string(), f64::from(index))))?;
        Ok(Self {
            store,
            members,
            audited: AuditedSet::fill(store, members),
            increments: AtomicU64::new(0),
            queued: (0..JOBS).map(|_| AtomicBool::new(false)).collect(),
            serial: AtomicU64::new(0),
        })
    }

    /// Once every actor has stopped.
    pub fn check_totals(&self) -> Result<()> {
        let (counter, increments) = (self.store.zscore("shared", "counter"), self.increments.load(SeqCst));
        ensure!(counter.unwrap_or(0.0) == increments as f64, "{increments} increments came to {counter:?}");
        for (job, queued) in self.queued.iter().enumerate() {
            let present = self.store.zscore("jobs", job.to_string()).is_some();
            ensure!(present == queued.load(SeqCst), "job {job} was lost or outlived its pop");
        }
        Ok(())
    }
}

fn churn(world: &World<'_>, half: usize, rng: &mut SmallRng) -> Result<()> {
    world.audited.churn(half, 2, rng, &Stop::default());
    Ok(())
}

fn scan(world: &World<'_>, rng: &mut SmallRng) -> Result<()> {
    let plan = ScanPlan::new(rng.random_range(1..500), rng.random_bool(0.3).then_some("*7*"));
    let verdict = world.audited.audit_scan(&plan);
    ensure!(verdict.holds(), "{verdict:?}");
    Ok(())
}

fn snapshot(world: &World<'_>, rng: &mut SmallRng) -> Result<()> {
    let snapshot = world.store.snapshot(AUDITED_KEY);
    let verdict = world.audited.audit(&ScanPlan::new(1, None), |visit| {
        snapshot.iter().for_each(|(member, score)| visit(member, score));
    });
    ensure!(verdict.holds(), "{verdict:?}");
    ensure!(snapshot.iter().map(|(member, score)| (score, member)).is_sorted(), "out of order");
    ensure!(snapshot.par_iter().count() == snapshot.zcard(), "the length differs from ZCARD");
    for _ in 0..100 {
        let rank = rng.random_range(0..snapshot.zcard());
        let found = snapshot.zrange(rank as isize, rank as isize);
        let (member, score) = found.first().context("a rank below ZCARD is empty")?;
        ensure!(snapshot.zrank_withscore(member) == Some((rank, score)), "ZRANK and ZRANGE differ at {rank}");
    }
    Ok(())
}

fn count(world: &World<'_>, rng: &mut SmallRng) -> Result<()> {
    let store = world.store;
    let total = store.zincr("shared", "counter", 1.0)?;
    world.increments.fetch_add(1, SeqCst);
    ensure!(store.zscore("shared", "counter") >= Some(total), "the counter went back");

    let score = rng.random_range(0.0..1000.0);
    store.zadd_multiple("shared", TWINS.map(|twin| (twin, score)))?;
    let scores = store.zmscore("shared", TWINS);
    ensure!(scores.iter().all(|score| score.is_some() && *score == scores[0]), "part of a ZADD: {scores:?}");
    ensure!(store.zrank("shared", TWINS[0]).is_some(), "a moving member has no rank");
    ensure!(store.zcount("shared", ScoreRange::ALL) == 1001 + TWINS.len(), "a moving member was miscounted");
    let top = store.zrevrange("shared", 0, 9);
    ensure!(top.len() == 10 && top.iter().rev().map(|(_, score)| score).is_sorted(), "a wrong top 10");
    Ok(())
}

fn transfer_and_rename(world: &World<'_>, rng: &mut SmallRng) -> Result<()> {
    let [from, to] = [(); 2].map(|()| ACCOUNTS[rng.random_range(0..ACCOUNTS.len())]);
    let (amount, abort) = (f64::from(rng.random_range(1..100)), rng.random_bool(0.1));
    let outcome = world.store.transaction([from, to], |held| {
        held.zincr(from, "balance", -amount)?;
        held.zincr(to, "balance", if abort { f64::NAN } else { amount })
    });
    ensure!(outcome.is_err() == abort, "a transfer gave {outcome:?}");

    let side = rng.random_range(0..2);
    match world.store.rename(ALIASES[side], ALIASES[1 - side]) {
        Ok(()) | Err(Error::NoSuchKey) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn read_many_keys(world: &World<'_>, _: &mut SmallRng) -> Result<()> {
    let total = world.store.zunion(&Sources::new(ACCOUNTS)).first().map(|(_, sum)| sum);
    ensure!(total == Some(0.0), "the balances sum to {total:?}");
    let aliases = world.store.exists_multiple(ALIASES);
    ensure!(aliases == 1, "a renamed key has {aliases} names");
    Ok(())
}

fn read_whole_store(world: &World<'_>, _: &mut SmallRng) -> Result<()> {
    let all = world.store.snapshot_all();
    let total: f64 = all.iter().filter_map(|(_, set)| set.zscore("balance")).sum();
    ensure!(total == 0.0, "the balances in a snapshot of all keys sum to {total}");
    let aliases = all.iter().filter(|(key, _)| key.starts_with(b"alias:")).count();
    ensure!(aliases == 1, "a renamed key has {aliases} names in a snapshot of all keys");

    let mut keys: Vec<_> = world.store.scan_iter(ScanOptions::new().pattern("account:*")).collect();
    keys.sort();
    ensure!(keys == ACCOUNTS.map(str::as_bytes), "SCAN found {} accounts", keys.len());
    let twins = world.store.zscan_par("shared", ScanOptions::new().pattern("twin:*")).count();
    ensure!(twins == TWINS.len(), "a parallel scan found {twins} twins");
    sleep(Duration::from_millis(20));
    Ok(())
}

fn produce(world: &World<'_>, rng: &mut SmallRng) -> Result<()> {
    // Bursts of every size, and a pause in which the workers block.
    for job in 0..rng.random_range(0..JOBS) {
        if !world.queued[job].swap(true, SeqCst) {
            ensure!(world.store.zadd("jobs", job.to_string(), rng.random())?, "popped job {job} is still there");
        }
    }
    sleep(Duration::from_millis(1));
    Ok(())
}

fn consume(world: &World<'_>, _: &mut SmallRng) -> Result<()> {
    if let Some(popped) = world.store.bzpopmin(["no-jobs", "jobs"], Some(Duration::from_millis(5))) {
        let (name, _) = popped.members.first().context("an empty pop")?;
        let job: usize = str::from_utf8(name)?.parse()?;
        ensure!(world.queued[job].swap(false, SeqCst), "job {job} was popped twice");
    }
    Ok(())
}

fn limit(world: &World<'_>, rng: &mut SmallRng) -> Result<()> {
    let key = format!("limit:{}", rng.random_range(0..100));
    let now = world.serial.fetch_add(1, SeqCst);
    world.store.transaction([&key], |held| {
        held.zremrange(&key, ScoreRange::new(..now as f64 - 5000.0)?);
        if held.zcard(&key) < LIMIT {
            held.zadd(&key, now.to_string(), now as f64)?;
        }
        held.expire(&key, Duration::from_millis(200));
        Ok::<_, Error>(())
    })?;
    ensure!(world.store.zcard(&key) <= LIMIT, "{key} is over its limit");
    Ok(())
}

/// Leaves keys that nobody touches again: memory grows unless they are swept.
fn expire(world: &World<'_>, _: &mut SmallRng) -> Result<()> {
    let ttl = Duration::from_millis(20);
    let keys: Vec<_> = (0..200).map(|_| format!("expiring:{}", world.serial.fetch_add(1, SeqCst))).collect();
    for key in &keys {
        world.store.zadd_multiple(key, world.members.iter().take(10).map(|member| (member, 1.0)))?;
        ensure!(world.store.expire(key, ttl), "EXPIRE missed {key}");
    }
    let persisted = world.store.persist(&keys[199]);
    sleep(ttl + Duration::from_millis(2));
    ensure!(!world.store.exists(&keys[0]), "{} outlived its deadline", keys[0]);
    ensure!(world.store.del(&keys[199]) == persisted, "PERSIST answered {persisted} wrongly");
    Ok(())
}

/// Takes sets of its own through both forms, checking exact sizes on the way.
fn reshape(world: &World<'_>, rng: &mut SmallRng) -> Result<()> {
    let store = world.store;
    let len = rng.random_range(1..=world.members.len().min(20_000));
    let members: Members = world.members.iter().take(len).map(|member| (member, rng.random())).collect();
    ensure!(store.zload("loaded", &members, None)? == len, "a load lost members");
    store.copy("loaded", "copy")?;
    let cut = store.zremrange("copy", RankRange::new(0, len as isize / 2));
    ensure!(cut == len / 2 + 1 && store.zcard("loaded") == len, "a range removal took {cut} of {len}");

    let both = ["loaded", "copy"];
    ensure!(store.zunionstore("result", &Sources::new(both))? == len, "a wrong union");
    ensure!(store.zinterstore("result", &Sources::new(both))? == len - cut, "a wrong intersection");
    ensure!(store.zdiffstore("result", both)? == cut, "a wrong difference");

    let (mut paged, mut last) = (0, None::<(Member, f64)>);
    loop {
        let query = Query::new(ScoreRange::ALL).limit(500);
        let query = last.as_ref().map_or(Ok(query), |(member, score)| query.after(*score, member))?;
        let page = store.zrange_by("loaded", query);
        let Some((member, score)) = page.last() else { break };
        (paged, last) = (paged + page.len(), Some((member.into(), score)));
    }
    ensure!(paged == len, "paging found {paged} of {len}");
    ensure!(store.zpopmax("loaded", len).len() == len && !store.exists("loaded"), "pops left members");
    store.del_multiple(["copy", "result"]);
    Ok(())
}

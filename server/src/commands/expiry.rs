//! The EXPIRE and TTL families.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use zstore::{ExpireIf, Expiry, Mode, Store};

use super::parse;
use crate::call::Call;
use crate::failure::{Failure, Outcome};
use crate::resp::Args;

/// Each unit's value is its length in milliseconds.
#[derive(Clone, Copy)]
pub enum Unit {
    Milliseconds = 1,
    Seconds = 1000,
}

/// What a time is counted from.
#[derive(Clone, Copy)]
pub enum Origin {
    Now,
    Epoch,
}

fn millis(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

pub fn unix_millis(time: SystemTime) -> i64 {
    millis(time.duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub fn deadline<M: Mode>(
    call: &Call<'_>,
    store: &Store<M>,
    time: i64,
    unit: Unit,
    from: Origin,
) -> Outcome<SystemTime> {
    let origin = match from {
        // Redis 6 sends lifetimes to its replicas, and for a primary's commands the store's clock is stopped.
        Origin::Now if call.client.is_primary => unix_millis(SystemTime::now()),
        Origin::Now => unix_millis(store.now()),
        Origin::Epoch => 0,
    };
    let millis = time.checked_mul(unit as i64).and_then(|millis| millis.checked_add(origin));
    let deadline = millis.and_then(|millis| UNIX_EPOCH.checked_add(Duration::from_millis(millis.max(0) as u64)));
    deadline.ok_or_else(|| format!("ERR invalid expire time in '{}' command", call.name()).into())
}

fn condition(options: Args<'_>) -> Outcome<ExpireIf> {
    let [mut nx, mut xx, mut gt, mut lt] = [false; 4];
    for option in options.iter() {
        match &*parse::keyword(option) {
            b"nx" => nx = true,
            b"xx" => xx = true,
            b"gt" => gt = true,
            b"lt" => lt = true,
            _ => return Err(Failure::echoing("ERR Unsupported option ", option, "")),
        }
    }
    Ok(match (nx, xx, gt, lt) {
        (false, false, false, false) => ExpireIf::Always,
        (true, false, false, false) => ExpireIf::Persistent,
        (false, true, false, false) => ExpireIf::Expiring,
        (false, _, true, false) => ExpireIf::Later,
        (false, false, false, true) => ExpireIf::Sooner,
        (false, true, false, true) => ExpireIf::ExpiringAndSooner,
        (true, ..) => return Err("ERR NX and XX, GT or LT options at the same time are not compatible".into()),
        (.., true, true) => return Err("ERR GT and LT options at the same time are not compatible".into()),
    })
}

pub fn set<M: Mode>(call: &mut Call<'_>, store: &Store<M>, unit: Unit, from: Origin) -> Outcome {
    let condition = condition(call.args.tail(3))?;
    let deadline = deadline(call, store, parse::integer(&call.args[2])?, unit, from)?;
    call.out.count(store.expire_with(&call.args[1], deadline, condition));
    Ok(())
}

pub fn get<M: Mode>(call: &mut Call<'_>, store: &Store<M>, unit: Unit, from: Origin) -> Outcome {
    fn code<T>(expiry: Expiry<T>, unit: Unit, millis: fn(T) -> i64) -> i64 {
        match expiry {
            Expiry::Missing => -2,
            Expiry::Persistent => -1,
            Expiry::Expires(time) => ((millis(time).unsigned_abs() + unit as u64 / 2) / unit as u64) as i64,
        }
    }
    let key = &call.args[1];
    let code = match from {
        Origin::Now => code(store.ttl(key), unit, millis),
        Origin::Epoch => code(store.expire_time(key), unit, unix_millis),
    };
    call.found_key = code != -2;
    call.out.integer(code);
    Ok(())
}

pub fn persist<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.out.count(store.persist(&call.args[1]));
    Ok(())
}

//! CONFIG. Every setting here is real: it describes the server, and a change takes effect.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

use clap::ValueEnum;
use zstore::{Mode, PackedLimits, Pattern, Store};

use super::parse;
use crate::call::Call;
use crate::failure::{Failure, Outcome};
use crate::limits::{self, Limits, MAX_PASSWORD_LEN, MAX_SLOWLOG_LEN, PIPELINE_LENS, SCRIPT_MEMORY_LIMITS};
use crate::log::{self, Level};
use crate::persistence::{DUMP_NAME, Fsync, SaveRules};
use crate::replication::options::Number;
use crate::resp::number;
use crate::server::Server;
use crate::settings::{self, Password};

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    PackedMembers,
    PackedMemberLen,
    MaxMemory,
    MaxClients,
    MaxReplySize,
    MaxPipelineSize,
    Timeout,
    SlowThreshold,
    SlowLogLen,
    LogLevel,
    Save,
    AppendOnly,
    AppendFsync,
    RequirePass,
    ScriptTime,
    ScriptMemory,
    Replication(Number),
    PrimaryPassword,
    Primary,
    Bind,
    Port,
    TlsPort,
    UnixSocket,
    Dir,
    MaxBulkLen,
    Constant(&'static str),
}

const SETTINGS: &[(&str, Setting)] = &[
    ("zset-max-listpack-entries", Setting::PackedMembers),
    ("zset-max-ziplist-entries", Setting::PackedMembers),
    ("zset-max-listpack-value", Setting::PackedMemberLen),
    ("zset-max-ziplist-value", Setting::PackedMemberLen),
    ("maxmemory", Setting::MaxMemory),
    ("maxclients", Setting::MaxClients),
    ("max-reply-size", Setting::MaxReplySize),
    ("max-pipeline-size", Setting::MaxPipelineSize),
    ("timeout", Setting::Timeout),
    ("slowlog-log-slower-than", Setting::SlowThreshold),
    ("slowlog-max-len", Setting::SlowLogLen),
    ("loglevel", Setting::LogLevel),
    ("save", Setting::Save),
    ("requirepass", Setting::RequirePass),
    ("script-time-limit", Setting::ScriptTime),
    ("script-memory-limit", Setting::ScriptMemory),
    ("replica-priority", Setting::Replication(Number::Priority)),
    ("slave-priority", Setting::Replication(Number::Priority)),
    ("repl-backlog-size", Setting::Replication(Number::BacklogSize)),
    ("replica-buffer-limit", Setting::Replication(Number::BufferLimit)),
    ("repl-timeout", Setting::Replication(Number::Timeout)),
    ("min-replicas-to-write", Setting::Replication(Number::MinReplicas)),
    ("min-replicas-max-lag", Setting::Replication(Number::MaxLag)),
    ("masterauth", Setting::PrimaryPassword),
    ("replicaof", Setting::Primary),
    ("replica-read-only", Setting::Constant("yes")),
    ("replica-serve-stale-data", Setting::Constant("yes")),
    ("bind", Setting::Bind),
    ("port", Setting::Port),
    ("tls-port", Setting::TlsPort),
    ("unixsocket", Setting::UnixSocket),
    ("dir", Setting::Dir),
    ("proto-max-bulk-len", Setting::MaxBulkLen),
    ("dbfilename", Setting::Constant(DUMP_NAME)),
    ("appendonly", Setting::AppendOnly),
    ("appendfsync", Setting::AppendFsync),
    ("cluster-enabled", Setting::Constant("no")),
    ("databases", Setting::Constant("1")),
    ("maxmemory-policy", Setting::Constant("noeviction")),
];

/// A checked change, which cannot fail to apply.
enum Change {
    PackedMembers(usize),
    PackedMemberLen(usize),
    MaxMemory(usize),
    MaxClients(usize),
    MaxReplySize(usize),
    MaxPipelineSize(usize),
    Timeout(u32),
    SlowThreshold(i64),
    SlowLogLen(usize),
    LogLevel(Level),
    Save(SaveRules),
    AppendFsync(Fsync),
    RequirePass(Option<Password>),
    ScriptTime(u32),
    ScriptMemory(usize),
    Replication(Number, usize),
    PrimaryPassword(Vec<u8>),
    None,
}

impl Setting {
    /// Passwords are never shown.
    fn value(self, server: &Server, packed: PackedLimits) -> Option<String> {
        let settings = &server.settings;
        Some(match self {
            Self::PackedMembers => packed.members.to_string(),
            Self::PackedMemberLen => packed.member_len.to_string(),
            Self::MaxMemory => settings.maxmemory.load(Relaxed).to_string(),
            Self::MaxClients => settings.maxclients.load(Relaxed).to_string(),
            Self::MaxReplySize => settings.max_reply_len.load(Relaxed).to_string(),
            Self::MaxPipelineSize => settings.max_pipeline_len.load(Relaxed).to_string(),
            Self::Timeout => settings.timeout.load(Relaxed).to_string(),
            Self::SlowThreshold => server.slowlog.threshold.load(Relaxed).to_string(),
            Self::SlowLogLen => server.slowlog.max_len().to_string(),
            Self::LogLevel => log::level_name(),
            Self::Save => server.saver.rules().to_string(),
            Self::AppendOnly => if settings.has_log { "yes" } else { "no" }.to_owned(),
            Self::AppendFsync => settings.fsync().to_string(),
            Self::ScriptTime => settings.script_time_limit.load(Relaxed).to_string(),
            Self::ScriptMemory => settings.script_memory_limit.load(Relaxed).to_string(),
            Self::RequirePass => return (!settings.has_password()).then(String::new),
            Self::Replication(number) => server.replication.settings.get(number).to_string(),
            Self::PrimaryPassword => return server.replication.settings.password.lock().is_empty().then(String::new),
            Self::Primary => {
                server.replication.order.borrow().primary.as_ref().map_or(String::new(), ToString::to_string)
            }
            Self::Bind => settings.bind.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
            Self::Port => settings.port.to_string(),
            Self::TlsPort => settings.tls_port.to_string(),
            Self::UnixSocket => settings.unixsocket.clone().unwrap_or_default().display().to_string(),
            Self::Dir => server.saver.folder.path.display().to_string(),
            Self::MaxBulkLen => Limits::TRUSTED.bulk_len.to_string(),
            Self::Constant(value) => value.to_owned(),
        })
    }

    fn check(self, value: &[u8], server: &Server, packed: PackedLimits) -> Result<Change, String> {
        let text = String::from_utf8_lossy(value);
        let integer = || number::parse_integer(value).ok_or("argument couldn't be parsed into an integer");
        let size = || limits::parse_memory_size(&text).ok_or("argument must be a memory value");
        Ok(match self {
            Self::PackedMembers => Change::PackedMembers(within(integer()?, 0..=PackedLimits::MAX.members)?),
            Self::PackedMemberLen => Change::PackedMemberLen(within(size()?, 0..=PackedLimits::MAX.member_len)?),
            Self::MaxMemory => Change::MaxMemory(size()?),
            Self::MaxReplySize => Change::MaxReplySize(within(size()?, 1 << 20..=isize::MAX as usize)?),
            Self::MaxClients => {
                let wanted = within(integer()?, 1..=u32::MAX as usize)?;
                let room = settings::make_room_for_clients(wanted);
                if room < wanted {
                    return Err(format!("the limit on open files leaves room for only {room} clients"));
                }
                Change::MaxClients(wanted)
            }
            Self::MaxPipelineSize => Change::MaxPipelineSize(within(size()?, PIPELINE_LENS)?),
            Self::Timeout => Change::Timeout(within(integer()?, 0..=i32::MAX as u32)?),
            Self::SlowThreshold => Change::SlowThreshold(within(integer()?, -1..=i64::MAX)?),
            Self::SlowLogLen => Change::SlowLogLen(within(integer()?, 0..=MAX_SLOWLOG_LEN)?),
            Self::LogLevel => Change::LogLevel(
                Level::from_str(&text, true).map_err(|_| "argument must be nothing, error, warn, info or debug")?,
            ),
            Self::Save => Change::Save(text.parse().map_err(|_| "Invalid save parameters")?),
            Self::AppendFsync => {
                Change::AppendFsync(Fsync::from_str(&text, true).map_err(|_| "argument must be everysec or always")?)
            }
            Self::RequirePass => Change::RequirePass(server.settings.check_password(value)?),
            Self::ScriptTime => Change::ScriptTime(within(integer()?, 1..=u32::MAX)?),
            Self::ScriptMemory => Change::ScriptMemory(within(size()?, SCRIPT_MEMORY_LIMITS)?),
            Self::Replication(number) => Change::Replication(number, number.parse(&text)?),
            Self::PrimaryPassword if value.len() > MAX_PASSWORD_LEN => {
                return Err(format!("a password has at most {MAX_PASSWORD_LEN} bytes"));
            }
            Self::PrimaryPassword => Change::PrimaryPassword(value.to_vec()),
            _ if self.value(server, packed).is_some_and(|current| current == text) => Change::None,
            _ => return Err("can't set immutable config".into()),
        })
    }
}

fn within<T: Display + PartialOrd>(value: impl TryInto<T>, range: RangeInclusive<T>) -> Result<T, String> {
    let value = value.try_into().ok().filter(|value| range.contains(value));
    value.ok_or_else(|| format!("argument must be between {} and {} inclusive", range.start(), range.end()))
}

pub fn get<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    let mut unmatched = SETTINGS.to_vec();
    let mut found = Vec::new();
    for arg in call.args.tail(2).iter() {
        let pattern = Pattern::new(parse::pattern(arg)?.to_ascii_lowercase());
        for (name, setting) in unmatched.extract_if(.., |(name, _)| pattern.matches(name.as_bytes())) {
            // A name that was spelled out comes back as it was spelled.
            let name = if arg.eq_ignore_ascii_case(name.as_bytes()) { arg } else { name.as_bytes() };
            found.extend(setting.value(call.server, store.packed_limits()).map(|value| (name, value)));
        }
    }
    call.out.map(found.len());
    for (name, value) in found {
        call.out.bulk(name);
        call.out.bulk(value);
    }
    Ok(())
}

pub fn set<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    if !call.args.len().is_multiple_of(2) {
        return Err(Failure::SYNTAX);
    }
    let failed = |name, cause: &str| {
        Failure::echoing("ERR CONFIG SET failed (possibly related to argument '", name, &format!("') - {cause}"))
    };
    let mut named: Vec<(_, _, _)> = Vec::new();
    for (name, value) in call.args.tail(2).pairs() {
        let known = SETTINGS.iter().find(|(known, _)| name.eq_ignore_ascii_case(known.as_bytes()));
        let known = known.ok_or_else(|| {
            Failure::echoing("ERR Unknown option or number of arguments for CONFIG SET - '", name, "'")
        })?;
        if named.iter().any(|&(earlier, ..)| earlier == known) {
            return Err(failed(name, "duplicate parameter"));
        }
        named.push((known, name, value));
    }

    let (server, mut packed) = (call.server, store.packed_limits());
    let check = |(&(_, setting), name, value): (&(_, Setting), _, _)| {
        setting.check(value, server, packed).map_err(|cause| failed(name, &cause))
    };
    for change in named.into_iter().map(check).collect::<Outcome<Vec<_>>>()? {
        match change {
            Change::PackedMembers(members) => packed.members = members,
            Change::PackedMemberLen(len) => packed.member_len = len,
            Change::MaxMemory(bytes) => server.settings.maxmemory.store(bytes, Relaxed),
            Change::MaxClients(clients) => server.settings.maxclients.store(clients, Relaxed),
            Change::MaxReplySize(bytes) => server.settings.max_reply_len.store(bytes, Relaxed),
            Change::MaxPipelineSize(bytes) => server.settings.max_pipeline_len.store(bytes, Relaxed),
            Change::Timeout(seconds) => server.settings.timeout.store(seconds, Relaxed),
            Change::SlowThreshold(microseconds) => server.slowlog.threshold.store(microseconds, Relaxed),
            Change::SlowLogLen(len) => server.slowlog.set_max_len(len),
            Change::LogLevel(level) => log::set_level(level),
            Change::Save(rules) => server.saver.set_rules(rules),
            Change::AppendFsync(fsync) => server.settings.set_fsync(fsync),
            Change::RequirePass(password) => server.settings.set_password(password),
            Change::ScriptTime(millis) => server.settings.script_time_limit.store(millis, Relaxed),
            Change::ScriptMemory(bytes) => server.settings.script_memory_limit.store(bytes, Relaxed),
            Change::Replication(number, value) => server.replication.settings.set(number, value),
            Change::PrimaryPassword(password) => *server.replication.settings.password.lock() = password,
            Change::None => {}
        }
    }
    store.set_packed_limits(packed)?;
    call.out.ok();
    Ok(())
}

pub fn resetstat<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.server.stats.reset(&store.stats());
    call.out.ok();
    Ok(())
}

pub fn rewrite(_: &mut Call<'_>) -> Outcome {
    Err("ERR The server is running without a config file".into())
}

//! INFO and other reports on the server.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeVal;
use zstore::{Mode, Store};

use super::expiry::unix_millis;
use crate::call::Call;
use crate::failure::Outcome;
use crate::memory;
use crate::pubsub::By;
use crate::replication;
use crate::resp::Args;
use crate::server::Server;
use crate::stats::{CommandCounts, Counts, Totals};

/// The Redis whose behaviour the server follows. Clients choose their commands by it.
pub const REDIS_VERSION: &str = "8.8.0";

struct Report<'a> {
    wanted: Args<'a>,
    text: String,
}

impl Report<'_> {
    fn names_any(&self, names: &[&str]) -> bool {
        self.wanted.iter().any(|arg| names.iter().any(|name| arg.eq_ignore_ascii_case(name.as_bytes())))
    }

    fn section(&mut self, title: &str, fields: &[(&str, &dyn Display)]) {
        self.list(title, fields.iter().copied());
    }

    fn list(&mut self, title: &str, fields: impl Iterator<Item = (impl Display, impl Display)>) {
        let by_default = title != "Commandstats" && (self.wanted.is_empty() || self.names_any(&["default"]));
        if by_default || self.names_any(&[title, "all", "everything"]) {
            let gap = if self.text.is_empty() { "" } else { "\r\n" };
            _ = write!(self.text, "{gap}# {title}\r\n");
            fields.for_each(|(name, value)| _ = write!(self.text, "{name}:{value}\r\n"));
        }
    }
}

pub fn info<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.work.spend(500)?;
    let (settings, totals, data) = (&call.server.settings, call.server.stats.sum(), store.stats());
    let mut report = Report { wanted: call.args.tail(1), text: String::new() };
    let uptime = call.server.started.elapsed().as_secs();
    report.section(
        "Server",
        &[
            ("redis_version", &REDIS_VERSION),
            ("server_name", &"zstore"),
            ("zstore_version", &env!("CARGO_PKG_VERSION")),
            ("redis_mode", &"standalone"),
            ("os", &std::env::consts::OS),
            ("arch_bits", &usize::BITS),
            ("process_id", &std::process::id()),
            ("run_id", &call.server.replication.run_id),
            ("tcp_port", &settings.port),
            ("uptime_in_seconds", &uptime),
            ("uptime_in_days", &(uptime / 86_400)),
        ],
    );
    report.section(
        "Clients",
        &[
            ("connected_clients", &call.server.peers.len()),
            ("maxclients", &settings.maxclients.load(Relaxed)),
            ("blocked_clients", &data.waiters),
        ],
    );
    memory(&mut report, call.server, &data);
    persistence(&mut report, call);
    activity(&mut report, call.server, &totals, call.server.stats.expired_keys(&data));
    report.list("Replication", replication::report::info(&call.server.replication).into_iter());
    processor(&mut report);
    commands(&mut report, totals.counts);
    report.section("Cluster", &[("cluster_enabled", &0)]);
    let database = format!("keys={},expires={},avg_ttl=0", data.keys, data.expiring_keys);
    report.section("Keyspace", &[("db0", &database as &dyn Display)][..usize::from(data.keys > 0)]);
    call.out.text(&report.text);
    Ok(())
}

fn memory(report: &mut Report<'_>, server: &Server, data: &zstore::Stats) {
    let (used, most) = (memory::used(), server.settings.maxmemory.load(Relaxed));
    let peak = server.stats.peak_memory(used);
    let resident = memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem);
    report.section(
        "Memory",
        &[
            ("used_memory", &used),
            ("used_memory_human", &human_size(used)),
            ("used_memory_rss", &resident),
            ("used_memory_rss_human", &human_size(resident)),
            ("used_memory_peak", &peak),
            ("used_memory_peak_human", &human_size(peak)),
            ("used_memory_dataset", &data.bytes),
            ("mem_not_counted_for_evict", &data.garbage_bytes),
            ("maxmemory", &most),
            ("maxmemory_human", &human_size(most)),
            ("maxmemory_policy", &"noeviction"),
            ("mem_fragmentation_ratio", &format_args!("{:.2}", resident as f64 / used.max(1) as f64)),
        ],
    );
}

fn activity(report: &mut Report<'_>, server: &Server, totals: &Totals, expired_keys: usize) {
    let (counts, syncs) = (&totals.counts, &server.replication.syncs);
    report.section(
        "Stats",
        &[
            ("total_connections_received", &totals.connections),
            ("total_commands_processed", &counts.commands.iter().map(|command| command.calls).sum::<u64>()),
            ("total_net_input_bytes", &totals.input_bytes),
            ("total_net_output_bytes", &totals.output_bytes),
            ("rejected_connections", &totals.rejected_connections),
            ("sync_full", &syncs.full.load(Relaxed)),
            ("sync_partial_ok", &syncs.resumed.load(Relaxed)),
            ("sync_partial_err", &syncs.not_resumed.load(Relaxed)),
            ("pubsub_channels", &server.pubsub.count(By::Name)),
            ("pubsub_patterns", &server.pubsub.count(By::Pattern)),
            ("expired_keys", &expired_keys),
            ("evicted_keys", &0),
            ("keyspace_hits", &counts.hits),
            ("keyspace_misses", &counts.misses),
            ("total_error_replies", &counts.errors),
        ],
    );
}

fn processor(report: &mut Report<'_>) {
    if let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) {
        let seconds = |time: TimeVal| format!("{}.{:06}", time.tv_sec(), time.tv_usec());
        let (system, user) = (seconds(usage.system_time()), seconds(usage.user_time()));
        report.section("CPU", &[("used_cpu_sys", &system), ("used_cpu_user", &user)]);
    }
}

fn commands(report: &mut Report<'_>, mut counts: Counts) {
    counts.commands.sort_by_key(|command| command.name);
    let line = |&CommandCounts { name, calls, failed, rejected, nanoseconds }| {
        let (total, each) = (nanoseconds / 1000, nanoseconds as f64 / 1000.0 / calls.max(1) as f64);
        let times = format!("usec={total},usec_per_call={each:.2}");
        (format!("cmdstat_{name}"), format!("calls={calls},{times},rejected_calls={rejected},failed_calls={failed}"))
    };
    report.list("Commandstats", counts.commands.iter().map(line));
    counts.errors_by_code.sort();
    let line = |(code, count): &(_, u64)| (format!("errorstat_{code}"), format!("count={count}"));
    report.list("Errorstats", counts.errors_by_code.iter().map(line));
}

fn persistence(report: &mut Report<'_>, call: &Call<'_>) {
    let (server, status) = (call.server, call.server.saver.status());
    let log = if call.in_exec { server.log_watch.last_seen() } else { server.log_watch.look(&server.store) };
    // The log's rewrites are all the saves, with those that the store starts by itself.
    let rewrites = log.as_ref().map(|log| log.saves.clone()).unwrap_or_default();
    let failure = log.as_ref().and_then(|log| log.failure.as_ref()).map(ToString::to_string);
    let verdict = |error: &Option<String>| if error.is_some() { "err" } else { "ok" }.to_owned();
    let seconds = |duration: Option<Duration>| duration.map_or(-1, |duration| duration.as_secs() as i64).to_string();
    let flag = |is_set: bool| u8::from(is_set).to_string();
    let mut fields = vec![
        ("loading", flag(false)),
        ("rdb_changes_since_last_save", server.saver.changes().to_string()),
        ("rdb_bgsave_in_progress", flag(status.is_busy())),
        ("rdb_last_save_time", (unix_millis(status.last_save) / 1000).to_string()),
        ("rdb_last_bgsave_status", verdict(&status.last_error)),
        ("rdb_last_bgsave_time_sec", seconds(status.last_duration)),
        ("rdb_saves", status.saves.to_string()),
        ("aof_enabled", flag(log.is_some())),
        ("aof_rewrite_in_progress", flag(rewrites.is_running || log.is_some() && status.is_busy())),
        ("aof_rewrite_scheduled", flag(log.is_some() && status.requested && status.in_progress)),
        ("aof_last_rewrite_time_sec", seconds(rewrites.last_duration)),
        ("aof_last_bgrewrite_status", verdict(&rewrites.last_error)),
        ("aof_rewrites", rewrites.count.to_string()),
        ("aof_last_write_status", verdict(&failure)),
    ];
    if let Some(log) = &log {
        let base = if rewrites.count > 0 { rewrites.last_bytes } else { log.recovery.loaded.bytes };
        let sizes = [
            ("aof_current_size", base + log.bytes),
            ("aof_base_size", base),
            ("aof_unsynced_size", log.unsynced_bytes),
        ];
        fields.extend(sizes.map(|(name, bytes)| (name, bytes.to_string())));
    }
    let errors = [("rdb_last_save_error", status.last_error), ("aof_last_write_error", failure)];
    fields.extend(errors.into_iter().filter_map(|(name, error)| Some((name, error?.replace(['\r', '\n'], " ")))));
    report.list("Persistence", fields.into_iter());
}

fn human_size(bytes: usize) -> String {
    match bytes.checked_ilog2().unwrap_or(0).min(40) / 10 {
        0 => format!("{bytes}B"),
        power => {
            format!("{:.2}{}", bytes as f64 / 1024_f64.powi(power as i32), ["K", "M", "G", "T"][power as usize - 1])
        }
    }
}

pub fn time(call: &mut Call<'_>) -> Outcome {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    call.out.bulks([now.as_secs(), now.subsec_micros().into()].iter().map(u64::to_string));
    Ok(())
}

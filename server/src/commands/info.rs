//! INFO and other reports on the server.

use std::fmt::{Display, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{SystemTime, UNIX_EPOCH};

use zstore::{Mode, Store};

use super::expiry::unix_millis;
use crate::call::Call;
use crate::failure::Outcome;
use crate::memory;
use crate::resp::Args;
use crate::server::Server;

/// The Redis whose behaviour the server follows. Clients choose their commands by it.
pub const REDIS_VERSION: &str = "8.8.0";

struct Report<'a> {
    wanted: Args<'a>,
    text: String,
}

impl Report<'_> {
    fn section(&mut self, title: &str, fields: &[(&str, &dyn Display)]) {
        let names = [title, "all", "default", "everything"];
        let is_named = |arg: &[u8]| names.iter().any(|name| arg.eq_ignore_ascii_case(name.as_bytes()));
        if self.wanted.is_empty() || self.wanted.iter().any(is_named) {
            let gap = if self.text.is_empty() { "" } else { "\r\n" };
            _ = write!(self.text, "{gap}# {title}\r\n");
            for (name, value) in fields {
                _ = write!(self.text, "{name}:{value}\r\n");
            }
        }
    }
}

pub fn info<M: Mode>(call: &mut Call<'_>, store: &Store<M>) -> Outcome {
    call.work.spend(100)?;
    let Server { settings, stats, .. } = call.server;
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
            ("tcp_port", &settings.address.port()),
            ("uptime_in_seconds", &uptime),
            ("uptime_in_days", &(uptime / 86_400)),
        ],
    );
    report.section(
        "Clients",
        &[
            ("connected_clients", &call.server.peers.len()),
            ("maxclients", &settings.maxclients.load(Relaxed)),
            ("blocked_clients", &call.server.waiters.len()),
        ],
    );
    let (used, most) = (memory::used(), settings.maxmemory.load(Relaxed));
    report.section(
        "Memory",
        &[
            ("used_memory", &used),
            ("used_memory_human", &human_size(used)),
            ("maxmemory", &most),
            ("maxmemory_human", &human_size(most)),
            ("maxmemory_policy", &"noeviction"),
        ],
    );
    persistence(&mut report, call.server);
    report.section(
        "Stats",
        &[
            ("total_connections_received", &stats.connections.load(Relaxed)),
            ("total_commands_processed", &stats.commands.load(Relaxed)),
            ("rejected_connections", &stats.rejected_connections.load(Relaxed)),
            ("evicted_keys", &0),
        ],
    );
    report.section("Replication", &[("role", &"master"), ("connected_slaves", &0)]);
    report.section("Cluster", &[("cluster_enabled", &0)]);
    let keys = store.dbsize();
    let database = format!("keys={keys},expires={},avg_ttl=0", store.expiring_keys());
    report.section("Keyspace", &[("db0", &database as &dyn Display)][..usize::from(keys > 0)]);
    call.out.text(&report.text);
    Ok(())
}

fn persistence(report: &mut Report<'_>, server: &Server) {
    let status = server.saver.status();
    let error = status.last_error.as_deref().map(|error| error.replace(['\r', '\n'], " "));
    let mut fields: Vec<(&str, &dyn Display)> = Vec::new();
    let changes = server.saver.changes();
    let in_progress = u8::from(status.is_busy());
    let last_save = unix_millis(status.last_save) / 1000;
    let last_status = if error.is_some() { "err" } else { "ok" };
    let last_seconds = status.last_duration.map_or(-1, |duration| duration.as_secs() as i64);
    fields.extend::<[(&str, &dyn Display); 8]>([
        ("loading", &0),
        ("rdb_changes_since_last_save", &changes),
        ("rdb_bgsave_in_progress", &in_progress),
        ("rdb_last_save_time", &last_save),
        ("rdb_last_bgsave_status", &last_status),
        ("rdb_last_bgsave_time_sec", &last_seconds),
        ("rdb_saves", &status.saves),
        ("aof_enabled", &0),
    ]);
    if let Some(error) = &error {
        fields.push(("rdb_last_save_error", error));
    }
    report.section("Persistence", &fields);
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

pub fn role(call: &mut Call<'_>) -> Outcome {
    call.out.array(3);
    call.out.bulk("master");
    call.out.integer(0);
    call.out.array(0);
    Ok(())
}

//! What INFO and ROLE say of replication, in the words that Sentinel reads.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::backlog::Replica;
use super::options::Number;
use super::state::{LinkState, Replication};
use crate::resp::Reply;

fn confirmed(replica: &Replica) -> u64 {
    replica.acknowledged.map_or(0, |(offset, _)| offset)
}

pub(crate) fn info(replication: &Replication) -> Vec<(String, String)> {
    let (status, settings) = (replication.status.borrow().clone(), &replication.settings);
    let (backlog, mut fields) = (replication.backlog.lock(), Vec::new());
    let mut add = |name: &str, value: &dyn ToString| fields.push((name.to_owned(), value.to_string()));
    let age = |time: Option<Instant>| time.map_or(-1, |time| time.elapsed().as_secs() as i64);
    add("role", &if status.order.primary.is_some() { "slave" } else { "master" });
    if let Some(primary) = &status.order.primary {
        let is_up = status.link == LinkState::Up;
        add("master_host", &primary.host);
        add("master_port", &primary.port);
        add("master_link_status", &if is_up { "up" } else { "down" });
        add("master_last_io_seconds_ago", &age(status.last_heard.filter(|_| is_up)));
        add("master_sync_in_progress", &u8::from(status.link == LinkState::Syncing));
        add("slave_repl_offset", &backlog.end);
        if !is_up {
            add("master_link_down_since_seconds", &age(status.down_since));
        }
        add("master_link_stopped", &u8::from(status.link == LinkState::Stopped));
        status.error.inspect(|error| add("master_link_error", &error.replace(['\r', '\n'], " ")));
        // Sentinel must not promote a replica that is known to lack something.
        add("slave_priority", &if status.link == LinkState::Stopped { 0 } else { settings.get(Number::Priority) });
        add("slave_read_only", &1);
        add("replica_announced", &1);
    }
    add("connected_slaves", &backlog.replicas.len());
    if settings.get(Number::MinReplicas) > 0 {
        add("min_slaves_good_slaves", &replication.good_replicas.load(Relaxed));
    }
    for (index, replica @ Replica { ip, port, .. }) in backlog.replicas.values().enumerate() {
        let state = if replica.is_online { "online" } else { "send_bulk" };
        let (offset, lag) = (confirmed(replica), age(replica.acknowledged.map(|(_, time)| time)).max(0));
        add(&format!("slave{index}"), &format!("ip={ip},port={port},state={state},offset={offset},lag={lag}"));
    }
    add("master_replid", &backlog.id);
    add("master_replid2", &backlog.previous.as_ref().map_or("0".repeat(40), |(id, _)| id.clone()));
    add("master_repl_offset", &backlog.end);
    add("second_repl_offset", &backlog.previous.as_ref().map_or(-1, |&(_, last)| last as i64 + 1));
    add("repl_backlog_active", &u8::from(backlog.is_live));
    add("repl_backlog_size", &settings.get(Number::BacklogSize));
    add("repl_backlog_first_byte_offset", &(backlog.start + 1));
    add("repl_backlog_histlen", &(backlog.end - backlog.start));
    fields
}

pub(crate) fn role(replication: &Replication, out: &mut Reply) {
    let status = replication.status.borrow().clone();
    let backlog = replication.backlog.lock();
    let Some(primary) = status.order.primary else {
        out.array(3);
        out.bulk("master");
        out.integer(backlog.end as i64);
        out.array(backlog.replicas.len());
        for replica in backlog.replicas.values() {
            out.bulks([&replica.ip, &replica.port.to_string(), &confirmed(replica).to_string()].into_iter());
        }
        return;
    };
    out.array(5);
    out.bulk("slave");
    out.bulk(primary.host);
    out.integer(primary.port.into());
    out.bulk(match status.link {
        LinkState::Connecting => "connect",
        LinkState::Syncing => "sync",
        LinkState::Up => "connected",
        LinkState::Stopped => "none",
    });
    out.integer(if status.link == LinkState::Up { backlog.end as i64 } else { -1 });
}

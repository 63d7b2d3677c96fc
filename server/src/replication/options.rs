//! The flags and settings of replication.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use clap::Args;
use parking_lot::Mutex;

use crate::limits::parse_memory_size;

#[derive(Args)]
pub(crate) struct ReplicationOptions {
    /// Start as a replica of this server, unless REPLICAOF has said otherwise since
    #[arg(long, num_args = 1..=2, value_delimiter = ' ', value_name = "HOST PORT")]
    replicaof: Vec<String>,

    /// The password to give the primary
    #[arg(long, allow_hyphen_values = true, value_name = "PASSWORD")]
    masterauth: Option<String>,

    /// The user to name to a Redis primary
    #[arg(long, value_name = "USER")]
    masteruser: Option<String>,

    /// The address at which others reach this replica [default: the one that its primary sees]
    #[arg(long, value_name = "HOST", value_parser = |text: &str| host(text.as_bytes()))]
    replica_announce_ip: Option<String>,

    /// The port at which others reach this replica [default: the one that it listens on]
    #[arg(long, value_name = "PORT")]
    replica_announce_port: Option<u16>,

    /// Sentinel promotes the replica with the lowest number, and never one with 0
    #[arg(long, default_value = "100", value_parser = |text: &str| Number::Priority.parse(text), value_name = "NUMBER")]
    replica_priority: usize,

    /// How much of the stream is kept for replicas that reconnect
    #[arg(long, default_value = "64mb", value_parser = |text: &str| Number::BacklogSize.parse(text))]
    #[arg(value_name = "SIZE")]
    repl_backlog_size: usize,

    /// Drop a replica that is further behind than this and the backlog's size
    #[arg(long, default_value = "256mb", value_parser = |text: &str| Number::BufferLimit.parse(text))]
    #[arg(value_name = "SIZE")]
    replica_buffer_limit: usize,

    /// Close a link to a primary or a replica that is silent for this long
    #[arg(long, default_value = "60", value_parser = |text: &str| Number::Timeout.parse(text), value_name = "SECONDS")]
    repl_timeout: usize,

    /// Refuse writes while fewer replicas are in touch
    #[arg(long, default_value = "0", value_parser = |text: &str| Number::MinReplicas.parse(text), value_name = "COUNT")]
    min_replicas_to_write: usize,

    /// How long a replica counts as in touch after it was last heard
    #[arg(long, default_value = "10", value_parser = |text: &str| Number::MaxLag.parse(text), value_name = "SECONDS")]
    min_replicas_max_lag: usize,
}

impl ReplicationOptions {
    pub fn primary(&self) -> Result<Option<Address>, &'static str> {
        (!self.replicaof.is_empty()).then(|| self.replicaof.join(" ").parse()).transpose()
    }
}

/// A setting that is a number, and can change while the server runs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Number {
    Priority,
    BacklogSize,
    BufferLimit,
    Timeout,
    MinReplicas,
    MaxLag,
}

impl Number {
    pub fn parse(self, text: &str) -> Result<usize, String> {
        const INT: usize = i32::MAX as usize;
        let (value, range): (_, RangeInclusive<usize>) = match self {
            Self::BacklogSize | Self::BufferLimit => (parse_memory_size(text), 16 << 10..=isize::MAX as usize),
            // A replica is heard once a second.
            Self::Timeout => (text.parse().ok(), 2..=INT),
            Self::MaxLag => (text.parse().ok(), 1..=INT),
            Self::Priority | Self::MinReplicas => (text.parse().ok(), 0..=INT),
        };
        let value = value.filter(|value| range.contains(value));
        value.ok_or_else(|| format!("argument must be between {} and {} inclusive", range.start(), range.end()))
    }
}

/// It has no `Debug`, which keeps the password out of logs.
pub(crate) struct Settings {
    /// In the order of [`Number`].
    numbers: [AtomicUsize; 6],
    /// Empty if there is none.
    pub password: Mutex<Vec<u8>>,
    pub user: Option<String>,
    pub announced_ip: Option<String>,
    pub announced_port: Option<u16>,
}

impl Settings {
    pub fn new(options: &ReplicationOptions) -> Self {
        let numbers = [
            options.replica_priority,
            options.repl_backlog_size,
            options.replica_buffer_limit,
            options.repl_timeout,
            options.min_replicas_to_write,
            options.min_replicas_max_lag,
        ];
        Self {
            numbers: numbers.map(AtomicUsize::new),
            password: Mutex::new(options.masterauth.clone().unwrap_or_default().into()),
            user: options.masteruser.clone(),
            announced_ip: options.replica_announce_ip.clone(),
            announced_port: options.replica_announce_port,
        }
    }

    #[inline]
    pub fn get(&self, number: Number) -> usize {
        self.numbers[number as usize].load(Relaxed)
    }

    pub fn set(&self, number: Number, value: usize) {
        self.numbers[number as usize].store(value, Relaxed);
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.get(Number::Timeout) as u64)
    }
}

/// Where a primary listens.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Address {
    pub host: String,
    pub port: u16,
}

/// A name or an IP address, which cannot break a line of INFO.
pub(crate) fn host(text: &[u8]) -> Result<String, &'static str> {
    let is_host = (1..=255).contains(&text.len())
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_:%".contains(byte));
    is_host.then(|| String::from_utf8_lossy(text).into_owned()).ok_or("Invalid host name")
}

impl Address {
    pub fn new(name: &[u8], port: &[u8]) -> Result<Self, &'static str> {
        let port = String::from_utf8_lossy(port).parse().ok().filter(|&port| port != 0);
        Ok(Self { host: host(name)?, port: port.ok_or("Invalid master port")? })
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.split_once(' ').ok_or("expected a host, a space and a port")?;
        Self::new(host.as_bytes(), port.as_bytes())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.host, self.port)
    }
}

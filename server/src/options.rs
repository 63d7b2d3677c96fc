//! The flags of a server.

use std::net::IpAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::{Args, value_parser};

use crate::limits::{MAX_SLOWLOG_LEN, PIPELINE_LENS, SCRIPT_MEMORY_LIMITS, parse_memory_size};
use crate::persistence::{Fsync, SaveRules};
use crate::replication::options::ReplicationOptions;
use crate::tls::TlsOptions;

#[derive(Args)]
pub(crate) struct Options {
    /// The TCP port; 0 picks a free one, or turns it off beside --tls-port or --unixsocket
    #[arg(long, default_value_t = 6379)]
    port: u16,

    /// The addresses to listen on. Any but loopback needs a password or client certificates
    #[arg(long, default_value = "127.0.0.1", num_args = 1.., value_delimiter = ' ', value_name = "ADDRESS")]
    pub bind: Vec<IpAddr>,

    /// A Unix socket to listen on
    #[arg(long, value_name = "PATH")]
    pub unixsocket: Option<PathBuf>,

    /// The Unix socket's permissions, in octal
    #[arg(long, default_value = "700", value_parser = permissions, value_name = "MODE")]
    pub unixsocketperm: u32,

    #[command(flatten)]
    pub tls: TlsOptions,

    /// Event loop threads [default: one per core]
    #[arg(long, value_name = "COUNT")]
    pub threads: Option<NonZeroU16>,

    /// The password that clients must give
    #[arg(long, allow_hyphen_values = true, value_name = "PASSWORD")]
    pub requirepass: Option<String>,

    /// Refuse growth past this much memory, such as 512mb; 0 is no limit
    #[arg(long, default_value = "0", value_parser = memory_size, value_name = "SIZE")]
    pub maxmemory: usize,

    /// The most clients at one time
    #[arg(long, default_value = "10000", value_name = "COUNT")]
    pub maxclients: NonZeroU32,

    /// Stop and undo a script that runs longer
    #[arg(long, default_value = "5000", value_name = "MILLISECONDS")]
    pub script_time_limit: NonZeroU32,

    /// Stop and undo a script that needs more memory, from 1mb to 1gb
    #[arg(long, default_value = "128mb", value_parser = script_memory_size, value_name = "SIZE")]
    pub script_memory_limit: usize,

    /// Close a client that has been idle for this long; 0 is never
    #[arg(long, default_value_t = 0, value_name = "SECONDS")]
    pub timeout: u32,

    /// The most that one client may send ahead of the replies that it has read
    #[arg(long, default_value = "256mb", value_parser = pipeline_size, value_name = "SIZE")]
    pub max_pipeline_size: usize,

    /// Put commands that take this long in the slow log; -1 turns it off
    #[arg(long, default_value_t = 10_000, allow_negative_numbers = true, value_name = "MICROSECONDS")]
    #[arg(value_parser = value_parser!(i64).range(-1..))]
    pub slowlog_log_slower_than: i64,

    /// The entries that the slow log keeps
    #[arg(long, default_value_t = 128, value_name = "COUNT")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(..=MAX_SLOWLOG_LEN as u64))]
    pub slowlog_max_len: usize,

    /// The folder of dump.rdb and the log [default: the current one]
    #[arg(long)]
    pub dir: Option<PathBuf>,

    /// Pairs of "SECONDS CHANGES": save that often, given that many changes, and on shutdown.
    /// "" turns both off
    #[arg(long, default_value = "60 1", value_name = "RULES")]
    pub save: SaveRules,

    /// Log every write, so that a crash loses none [default: yes, but no with --save "" alone]
    #[arg(long, ignore_case = true, value_name = "WHETHER")]
    #[arg(value_parser = PossibleValuesParser::new(["yes", "no"]).map(|word| word.eq_ignore_ascii_case("yes")))]
    appendonly: Option<bool>,

    /// Sync the log to disk each second, or before each write's reply [default: everysec]
    #[arg(long, ignore_case = true, value_name = "WHEN")]
    pub appendfsync: Option<Fsync>,

    #[command(flatten)]
    pub replication: ReplicationOptions,
}

impl Options {
    pub fn has_log(&self) -> bool {
        self.appendonly.unwrap_or(!self.save.is_empty() || self.appendfsync.is_some())
    }

    /// The port without TLS. To Redis, 0 means none, and whoever sets up TLS or a Unix socket as for
    /// Redis must not be left with a way round it.
    pub fn plain_port(&self) -> Option<u16> {
        (self.port != 0 || self.tls.tls_port.is_none() && self.unixsocket.is_none()).then_some(self.port)
    }

    /// An address beyond loopback at which a client needs no certificate.
    pub fn exposed_address(&self) -> Option<IpAddr> {
        let is_open = self.plain_port().is_some() || self.tls.tls_port.is_some() && !self.tls.demands_certificates();
        self.bind.iter().copied().find(|ip| is_open && !ip.to_canonical().is_loopback())
    }
}

fn permissions(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777).ok_or("expected an octal number up to 777")
}

fn pipeline_size(text: &str) -> Result<usize, &'static str> {
    Some(memory_size(text)?).filter(|size| PIPELINE_LENS.contains(size)).ok_or("expected 1mb to 1gb")
}

fn memory_size(text: &str) -> Result<usize, &'static str> {
    parse_memory_size(text).ok_or("expected bytes, or a number and k, kb, m, mb, g or gb")
}

fn script_memory_size(text: &str) -> Result<usize, &'static str> {
    Some(memory_size(text)?).filter(|size| SCRIPT_MEMORY_LIMITS.contains(size)).ok_or("expected 1mb to 1gb")
}

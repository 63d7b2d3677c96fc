//! The flags of a server.

use std::net::{IpAddr, Ipv4Addr};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use clap::Args;

use crate::limits::SCRIPT_MEMORY_LIMITS;
use crate::persistence::SaveRules;

#[derive(Args)]
pub(crate) struct Options {
    /// The TCP port; 0 picks a free one
    #[arg(long, default_value_t = 6379)]
    pub port: u16,

    /// The address to listen on. Any but loopback needs a password
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into(), value_name = "ADDRESS")]
    pub bind: IpAddr,

    /// Event loop threads [default: one per core]
    #[arg(long, value_name = "COUNT")]
    pub threads: Option<NonZeroU16>,

    /// The password that clients must give
    #[arg(long, env = "ZSTORE_REQUIREPASS", hide_env_values = true, allow_hyphen_values = true)]
    #[arg(value_name = "PASSWORD")]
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

    /// The folder of dump.rdb [default: the current one]
    #[arg(long)]
    pub dir: Option<PathBuf>,

    /// Pairs of "SECONDS CHANGES": save that often, given that many changes, and on shutdown.
    /// "" turns both off
    #[arg(long, default_value = "60 1", value_name = "RULES")]
    pub save: SaveRules,
}

fn memory_size(text: &str) -> Result<usize, &'static str> {
    parse_memory_size(text).ok_or("expected bytes, or a number and k, kb, m, mb, g or gb")
}

fn script_memory_size(text: &str) -> Result<usize, &'static str> {
    Some(memory_size(text)?).filter(|size| SCRIPT_MEMORY_LIMITS.contains(size)).ok_or("expected 1mb to 1gb")
}

/// A size in Redis's units, where `1k` is 1000 and `1kb` is 1024.
pub(crate) fn parse_memory_size(text: &str) -> Option<usize> {
    let (digits, unit) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    let factor = match unit.to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" => 1_000,
        "kb" => 1 << 10,
        "m" => 1_000_000,
        "mb" => 1 << 20,
        "g" => 1_000_000_000,
        "gb" => 1 << 30,
        _ => return None,
    };
    digits.parse::<usize>().ok()?.checked_mul(factor)
}

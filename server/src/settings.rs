//! The settings, some of which can change while the server runs.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::Relaxed};

use anyhow::anyhow;
use constant_time_eq::constant_time_eq_n;
use parking_lot::RwLock;

use crate::limits::{DEFAULT_MAX_REPLY_LEN, MAX_PASSWORD_LEN};
use crate::options::Options;
use crate::persistence::Fsync;

/// File descriptors kept from clients, so that a full server can still save.
const SPARE_FILES: usize = 32;

pub(crate) struct Settings {
    pub bind: Vec<IpAddr>,
    /// Each port is 0 if the server has none of that kind.
    pub port: u16,
    pub tls_port: u16,
    pub unixsocket: Option<PathBuf>,
    /// An address that only a password can protect.
    exposed_address: Option<IpAddr>,
    /// In seconds. 0 is never.
    pub timeout: AtomicU32,
    pub max_pipeline_len: AtomicUsize,
    /// 0 is no limit.
    pub maxmemory: AtomicUsize,
    pub maxclients: AtomicUsize,
    pub max_reply_len: AtomicUsize,
    /// In milliseconds.
    pub script_time_limit: AtomicU32,
    pub script_memory_limit: AtomicUsize,
    pub has_log: bool,
    syncs_always: AtomicBool,
    password: RwLock<Option<Password>>,
    /// Mirrors `password`, to be read without its lock.
    has_password: AtomicBool,
}

impl Settings {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        let wanted = options.maxclients.get() as usize;
        let maxclients = make_room_for_clients(wanted);
        if maxclients < wanted {
            tracing::warn!("the limit on open files (ulimit -n) lowers maxclients to {maxclients}");
        }
        let settings = Self {
            bind: options.bind.clone(),
            port: 0,
            tls_port: 0,
            unixsocket: options.unixsocket.clone(),
            exposed_address: options.exposed_address(),
            timeout: options.timeout.into(),
            max_pipeline_len: options.max_pipeline_size.into(),
            maxmemory: options.maxmemory.into(),
            maxclients: maxclients.into(),
            max_reply_len: DEFAULT_MAX_REPLY_LEN.into(),
            script_time_limit: options.script_time_limit.get().into(),
            script_memory_limit: options.script_memory_limit.into(),
            has_log: options.has_log(),
            syncs_always: (options.appendfsync == Some(Fsync::Always)).into(),
            password: RwLock::default(),
            has_password: false.into(),
        };
        let password = options.requirepass.as_deref().unwrap_or_default();
        let password = settings.check_password(password.as_bytes());
        settings.set_password(
            password.map_err(|cause| anyhow!("{cause}; give one with --requirepass or ZSTORE_REQUIREPASS"))?,
        );
        Ok(settings)
    }

    pub fn fsync(&self) -> Fsync {
        if self.syncs_always.load(Relaxed) { Fsync::Always } else { Fsync::Everysec }
    }

    pub fn set_fsync(&self, fsync: Fsync) {
        self.syncs_always.store(fsync == Fsync::Always, Relaxed);
    }

    /// Tells whether `text` may become the password. Empty text means none.
    pub fn check_password(&self, text: &[u8]) -> Result<Option<Password>, String> {
        if !text.is_empty() {
            let too_long = || format!("a password has at most {MAX_PASSWORD_LEN} bytes");
            Password::new(text).map(Some).ok_or_else(too_long)
        } else if let Some(ip) = self.exposed_address {
            Err(format!("refusing to listen on {ip}, beyond loopback, without a password"))
        } else {
            Ok(None)
        }
    }

    pub fn set_password(&self, password: Option<Password>) {
        let mut current = self.password.write();
        self.has_password.store(password.is_some(), Relaxed);
        *current = password;
    }

    pub fn has_password(&self) -> bool {
        self.has_password.load(Relaxed)
    }

    pub fn accepts_password(&self, attempt: &[u8]) -> bool {
        self.password.read().as_ref().is_none_or(|password| {
            Password::new(attempt).is_some_and(|attempt| constant_time_eq_n(&password.0, &attempt.0))
        })
    }
}

/// A password, an end mark and padding: one size for all, so that a comparison gives away nothing,
/// not even the length. It has no `Debug`, which keeps it out of logs.
pub(crate) struct Password(Box<[u8; MAX_PASSWORD_LEN + 1]>);

impl Password {
    fn new(text: &[u8]) -> Option<Self> {
        let mut padded = Box::new([0; MAX_PASSWORD_LEN + 1]);
        *padded.get_mut(text.len())? = 1;
        padded[..text.len()].copy_from_slice(text);
        Some(Self(padded))
    }
}

/// Raises the limit on open files, and returns how many of `wanted` clients fit under it.
pub(crate) fn make_room_for_clients(wanted: usize) -> usize {
    match rlimit::increase_nofile_limit((wanted + SPARE_FILES) as u64) {
        Ok(files) => (files as usize).saturating_sub(SPARE_FILES).clamp(1, wanted),
        Err(error) => {
            tracing::warn!("cannot raise the limit on open files: {error}");
            wanted
        }
    }
}

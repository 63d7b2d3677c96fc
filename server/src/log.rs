//! The log, which goes to standard error, and its level.

use std::io;

use clap::ValueEnum;
use parking_lot::RwLock;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::dynamic_filter_fn;
use tracing_subscriber::prelude::*;

/// The least severe messages to log. The aliases are Redis's names.
#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Level {
    Nothing,
    Error,
    #[value(alias = "warning")]
    Warn,
    #[value(alias = "notice")]
    Info,
    #[value(alias = "verbose")]
    Debug,
}

static FILTER: RwLock<LevelFilter> = RwLock::new(LevelFilter::INFO);

pub(crate) fn start(level: Level) {
    set_level(level);
    // A closed log pipe must not take the data down with it.
    let writer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let filter = dynamic_filter_fn(|message, _| *message.level() <= *FILTER.read());
    tracing_subscriber::registry().with(writer.with_filter(filter)).init();
}

pub(crate) fn set_level(level: Level) {
    *FILTER.write() = match level {
        Level::Nothing => LevelFilter::OFF,
        Level::Error => LevelFilter::ERROR,
        Level::Warn => LevelFilter::WARN,
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
}

pub(crate) fn level_name() -> String {
    FILTER.read().into_level().map_or("nothing", |level| level.as_str()).to_lowercase()
}

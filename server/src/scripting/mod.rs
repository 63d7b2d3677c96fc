//! Lua scripts: their cache, their sandbox and their limits.
//!
//! This module knows nothing of commands or of the store. A script reaches them through a [`Host`].
//!
//! Each thread has an `interpreter` of its own, which `sandbox.lua` furnishes from `libraries`. The
//! `meter` stops a script that overruns. `convert` turns replies into Lua values and back, on `stack`.

mod cache;
mod convert;
mod interpreter;
mod libraries;
mod meter;
mod script;
mod stack;

pub(crate) use cache::{Origin, ScriptCache};
pub(crate) use interpreter::{Error, Host, compile, run};
pub(crate) use meter::{Budget, Stop, kill_all};
pub(crate) use script::{Digest, Script};

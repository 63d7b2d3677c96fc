//! Stores in folders: what is left after kills, power cuts and failing disks.
#![cfg(target_os = "linux")]

#[path = "../support/mod.rs"]
mod support;

mod damage;
mod failures;
mod folder;
mod killer;
mod kills;
mod memory;
mod opening;
mod power;
mod syncing;
mod system;

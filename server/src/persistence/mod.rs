//! The data on disk: its folder, its log, when it is saved, and imports.

mod durability;
mod folder;
mod import;
mod rules;
mod saver;

pub(crate) use durability::{Fsync, LogWatch};
pub(crate) use folder::{DUMP_NAME, Folder};
pub(crate) use import::import;
pub(crate) use rules::SaveRules;
pub(crate) use saver::Saver;

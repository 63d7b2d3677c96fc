//! The `import` subcommand.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, anyhow, ensure};
use zstore::rdb::{self, LoadOptions};

use super::folder::{Folder, log_progress, log_totals};

/// Writes the sorted sets of `source` to the dump in `dir`, and prints what it took and left.
pub(crate) fn import(source: &Path, dir: &Path, replace: bool) -> anyhow::Result<()> {
    let source_file = fs::metadata(source).with_context(|| format!("cannot read {}", source.display()))?;
    fs::create_dir_all(dir).with_context(|| format!("cannot create the folder {}", dir.display()))?;
    let folder = Folder::open(dir)?;
    folder.lock()?;
    let dump = folder.dump();
    if let Ok(existing) = fs::metadata(&dump) {
        let is_source = (existing.dev(), existing.ino()) == (source_file.dev(), source_file.ino());
        ensure!(!is_source, "{} is the source itself; choose another --dir", dump.display());
        ensure!(replace, "{} already exists; --replace overwrites it", dump.display());
    }
    ensure!(replace || !folder.has_log(), "{} already has a log; --replace sets it aside", folder.path.display());

    let started = Instant::now();
    let (loaded, skipped) = rdb::import(source, &LoadOptions::new(), log_progress("reading"))
        .map_err(|error| anyhow!("cannot import {}: {error}", source.display()))?;
    log_totals("read", source, loaded.totals, started);
    folder.save(&loaded.store)?;

    let mut out = io::stdout().lock();
    let (keys, members) = (loaded.totals.keys, loaded.totals.members);
    writeln!(out, "Imported {keys} sorted sets with {members} members into {}", dump.display())?;
    if folder.has_log() {
        writeln!(out, "Moved the old log to {}", folder.move_log_aside()?.display())?;
    }
    if loaded.expired > 0 {
        writeln!(out, "Left out {} that had expired", loaded.expired)?;
    }
    if !skipped.is_empty() {
        writeln!(out, "Skipped {} keys:\n{}", skipped.len(), skipped.to_string().trim_end())?;
    }
    Ok(())
}

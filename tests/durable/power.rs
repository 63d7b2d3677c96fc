//! Power cuts, on a model of a disk that keeps what was synced and any mixture of the rest.
//!
//! A cut must leave a state that the store really had, as its feed tells, and none from before the last sync.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use tempfile::TempDir;
use zstore::{Event, ManualClock, Store};

use crate::folder::{copy_of, files, is_segment, reboot, recover, scratch_folder};
use crate::support::generator::{Generator, Profile};
use crate::support::mirror::Mirror;
use crate::support::process::in_own_process;
use crate::support::threads::{in_parallel, inject_yields, scaled};
use crate::support::{START, driver, time};
use crate::system::{self, Answer, Call};

const SECTOR: usize = 512;
const BUSY: Profile =
    Profile { keys: 6, members: 120, batch: 60, scores: 20, long_members: true, extra_writes: 60, atomic_only: true };

type Inode = u64;

struct Disk {
    root: PathBuf,
    rng: Rng,
    /// Held open, so that no inode is used twice.
    open: HashMap<Inode, File>,
    synced_bytes: HashMap<Inode, Vec<u8>>,
    synced_names: BTreeMap<PathBuf, Inode>,
    /// How many items of the feed the store has promised to keep.
    promised: usize,
    /// What each cut left, and the promise at that time.
    cuts: Vec<(TempDir, usize)>,
}

static DISK: Mutex<Option<Disk>> = Mutex::new(None);

fn disk() -> MutexGuard<'static, Option<Disk>> {
    DISK.lock().unwrap()
}

/// A segment comes without most of the zeros at its end, which would only make the test slow.
fn read(file: &File, path: &Path) -> Vec<u8> {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    let mut len = file.read_at(&mut bytes, 0).unwrap();
    if is_segment(path) {
        let used = bytes[..len].chunks(SECTOR).rposition(|sector| sector != &[0; SECTOR][..sector.len()]);
        len = len.min(used.map_or(0, |last| (last + 2) * SECTOR));
    }
    bytes[..len].to_vec()
}

impl Disk {
    /// All that is in `root` counts as synced.
    fn new(root: &Path, seed: u64) -> Self {
        let (open, synced_bytes, synced_names, cuts) = Default::default();
        let rng = Rng::with_seed(seed);
        let mut disk = Disk { root: root.into(), rng, open, synced_bytes, synced_names, promised: 0, cuts };
        files(root).iter().chain(&[root.into(), root.join("zstore-log")]).for_each(|path| disk.sync(path));
        disk
    }

    fn inode(&mut self, path: &Path) -> Option<Inode> {
        let file = File::open(path).ok()?;
        let inode = file.metadata().ok().filter(|metadata| metadata.is_file())?.ino();
        self.open.entry(inode).or_insert(file);
        Some(inode)
    }

    fn names(&mut self, folder: &Path) -> BTreeMap<PathBuf, Inode> {
        let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter_map(|path| self.inode(&path).map(|inode| (path, inode))).collect()
    }

    fn sync(&mut self, path: &Path) {
        if let Some(inode) = self.inode(path) {
            self.synced_bytes.insert(inode, read(&self.open[&inode], path));
        } else {
            let names = self.names(path);
            self.synced_names.retain(|name, _| name.parent() != Some(path));
            self.synced_names.extend(names);
        }
    }

    /// Each name and each sector is as it was last synced, or as it is now.
    fn cut(&mut self) {
        let (left, root) = (scratch_folder(), self.root.clone());
        let mut names = self.names(&root);
        names.extend(self.names(&root.join("zstore-log")));
        for path in names.keys().chain(self.synced_names.keys()).collect::<BTreeSet<_>>() {
            let Some(inode) = if self.rng.bool() { &names } else { &self.synced_names }.get(path) else { continue };
            let (new, mut bytes) =
                (read(&self.open[inode], path), self.synced_bytes.get(inode).cloned().unwrap_or_default());
            let written_share = [0.0, 0.5, 0.95, 1.0][self.rng.usize(..4)];
            if written_share > 0.0 {
                bytes.resize(new.len(), 0);
            }
            for (old, new) in bytes.chunks_mut(SECTOR).zip(new.chunks(SECTOR)) {
                (self.rng.f64() < written_share).then(|| old.copy_from_slice(new));
            }
            let target = left.path().join(path.strip_prefix(&root).unwrap());
            fs::create_dir_all(target.parent().unwrap()).unwrap();
            fs::write(target, bytes).unwrap();
        }
        if fs::read(left.path().join("zstore-log/control")).is_ok_and(|bytes| bytes.starts_with(b"zstorlog")) {
            reboot(left.path());
        }
        self.cuts.push((left, self.promised));
    }
}

/// Opens, writes, syncs, saves and closes. Returns the first content and every change.
fn live(folder: &Path, seed: u64) -> (Mirror, Vec<Vec<Event>>) {
    let clock = ManualClock::new(time(START));
    let store = Store::builder().clock(clock.clone()).open(folder).unwrap();
    let (keys, changes) = store.subscribe_with_snapshot();
    let (feed, turns) = (Mutex::new((changes, Vec::new())), AtomicUsize::new(0));
    in_parallel(3, |thread| {
        inject_yields(40);
        let mut generator = Generator::new(seed * 4 + thread as u64, BUSY);
        for _ in 0..400 {
            generator.now = clock.now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
            driver::step(&store, &clock, &generator.step());
            match turns.fetch_add(1, SeqCst) {
                turn if turn % 500 == 499 => _ = store.save().unwrap(),
                turn if turn % 130 == 129 => {
                    let (changes, items) = &mut *feed.lock().unwrap();
                    items.extend(std::iter::from_fn(|| changes.try_next().unwrap()));
                    store.sync().unwrap();
                    disk().as_mut().unwrap().promised = items.len();
                }
                turn if turn % 60 == 0 => disk().as_mut().unwrap().cut(),
                turn if turn % 25 == 0 => clock.advance(Duration::from_millis(1)),
                _ => {}
            }
        }
    });
    drop(store);
    let (changes, mut items) = feed.into_inner().unwrap();
    items.extend(changes.map(Result::unwrap));
    (Mirror::of(keys), items)
}

fn cut_the_power() {
    system::intercept(|call, path| {
        let mut disk = disk();
        let Some(disk) = disk.as_mut().filter(|disk| path.starts_with(&disk.root)) else { return Answer::Proceed };
        if !matches!(call, Call::Write { .. }) && disk.rng.bool() {
            disk.cut();
        }
        if call != Call::Sync {
            return Answer::Proceed;
        }
        disk.sync(path);
        Answer::Pretend
    });
    // Each life but the first starts from what a cut of the last one left, so recovery is cut too.
    let (mut folder, mut lossy_cuts, mut all_cuts) = (scratch_folder(), 0, 0);
    for seed in 0..scaled(3) as u64 {
        let root = folder.path().canonicalize().unwrap();
        *disk() = Some(Disk::new(&root, seed));
        let (mut mirror, items) = live(&root, seed);
        let mut disk = disk().take().unwrap();
        disk.promised = items.len();
        disk.cut();
        folder = copy_of(disk.cuts[disk.rng.usize(..disk.cuts.len())].0.path());

        let recovered = |(left, promised): (TempDir, usize)| (recover(left.path()).unwrap(), promised);
        let mut unexplained: Vec<_> = disk.cuts.into_iter().map(recovered).collect();
        lossy_cuts += unexplained.iter().filter(|((_, recovery), _)| recovery.torn_bytes > 0).count();
        all_cuts += unexplained.len();
        assert!(unexplained.iter().all(|((_, recovery), _)| recovery.log_moved_to.is_none()));
        for count in 0..=items.len() {
            unexplained.retain(|((content, _), promised)| count < *promised || *content != mirror);
            items.get(count).into_iter().flatten().for_each(|event| mirror.apply(event));
        }
        let promises: Vec<_> = unexplained.iter().map(|((_, recovery), promised)| (recovery, promised)).collect();
        assert!(promises.is_empty(), "seed {seed}: no state at or after the promise matches {promises:?}");
    }
    println!("{all_cuts} cuts, of which {lossy_cuts} tore the log");
    assert!(lossy_cuts > 0);
}

#[test]
fn a_power_cut_leaves_a_state_that_was_and_all_that_was_synced() {
    in_own_process(cut_the_power);
}

#[test]
fn a_power_cut_leaves_a_state_that_was_and_all_that_was_synced_unmapped() {
    in_own_process(|| {
        system::pose_as_btrfs();
        cut_the_power();
    });
}

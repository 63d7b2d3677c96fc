//! Has Linux back the store's memory with huge pages, whichever allocator it came from.
//!
//! In a large set nearly every bucket and node is on a page of its own, which the
//! processor has to find first. So the bytes of the blocks in each 2 MiB
//! region are counted, and the janitor has the kernel merge the pages of a region
//! that they help to fill. A small store's memory is left alone.
#![allow(unsafe_code)]

use crate::sync::Ordering::Relaxed;
use crate::sync::statistic::AtomicUsize;

const REGION_BYTES: usize = 2 << 20;
/// Blocks are not all of a store: tree nodes and long members lie between them.
const DENSE_BYTES: usize = REGION_BYTES / 4;
/// Regions this many apart share a count, which at worst merges a region too many or too few.
const COUNTED_REGIONS: usize = 1 << 16;
const WORD_BITS: usize = usize::BITS as usize;

struct Region {
    bytes: AtomicUsize,
    /// Its address, as of when it last became denser.
    start: AtomicUsize,
}

// All zeros, so only the parts in use take up memory. Relaxed throughout: a wrong count costs only speed.
static REGIONS: [Region; COUNTED_REGIONS] =
    [const { Region { bytes: AtomicUsize::new(0), start: AtomicUsize::new(0) } }; COUNTED_REGIONS];
/// One bit for each region that is due to be merged.
static DUE: [AtomicUsize; COUNTED_REGIONS / WORD_BITS] = [const { AtomicUsize::new(0) }; COUNTED_REGIONS / WORD_BITS];

fn index_of(address: usize) -> usize {
    address / REGION_BYTES % COUNTED_REGIONS
}

#[inline]
pub fn note_allocated(block: *mut u8, bytes: usize) {
    let index = index_of(block.addr());
    let before = REGIONS[index].bytes.fetch_add(bytes, Relaxed);
    if (before + bytes) / DENSE_BYTES > before / DENSE_BYTES {
        REGIONS[index].start.store(block.addr() / REGION_BYTES * REGION_BYTES, Relaxed);
        DUE[index / WORD_BITS].fetch_or(1 << (index % WORD_BITS), Relaxed);
    }
}

#[inline]
pub fn note_freed(block: *mut u8, bytes: usize) {
    REGIONS[index_of(block.addr())].bytes.fetch_sub(bytes, Relaxed);
}

/// Merges a region that has become dense, and tells whether there was one.
pub fn merge_next_region() -> bool {
    take_due().map(|starts| starts.for_each(merge)).is_some()
}

/// The start of a region that was due, and of the one before it, as far as they are dense now.
fn take_due() -> Option<impl Iterator<Item = usize>> {
    let (word, due) = DUE.iter().map(|word| word.load(Relaxed)).enumerate().find(|&(_, due)| due != 0)?;
    let bit = due.trailing_zeros() as usize;
    DUE[word].fetch_and(!(1 << bit), Relaxed);
    let start = REGIONS[word * WORD_BITS + bit].start.load(Relaxed);
    // The one before was perhaps not wholly mapped when it was due itself.
    let starts = [start.wrapping_sub(REGION_BYTES), start].into_iter();
    Some(starts.filter(|&start| REGIONS[index_of(start)].bytes.load(Relaxed) >= DENSE_BYTES))
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn merge(start: usize) {
    // `MADV_COLLAPSE` would overrule this setting.
    static IS_ALLOWED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let setting = std::fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        setting.is_ok_and(|setting| !setting.contains("[never]"))
    });
    if *IS_ALLOWED {
        // SAFETY: this advice changes no byte and no mapping, whoever owns the region by now. If it fails, as it
        // does before Linux 6.1, the pages stay as they are.
        unsafe { libc::madvise(std::ptr::without_provenance_mut(start), REGION_BYTES, libc::MADV_COLLAPSE) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn merge(_start: usize) {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_regions_that_blocks_help_to_fill_are_merged() {
        let block = |region: usize| std::ptr::without_provenance_mut(region * REGION_BYTES + 64);
        let due = || take_due().map(Vec::from_iter);
        for _ in 0..10 {
            note_allocated(block(7), DENSE_BYTES / 2);
            note_freed(block(7), DENSE_BYTES / 2);
        }
        assert_eq!(due(), None);

        note_allocated(block(7), DENSE_BYTES);
        assert_eq!((due(), due()), (Some(vec![7 * REGION_BYTES]), None));
        note_allocated(block(8), DENSE_BYTES);
        assert_eq!(due(), Some(vec![7 * REGION_BYTES, 8 * REGION_BYTES]));

        note_allocated(block(20), DENSE_BYTES);
        note_freed(block(20), DENSE_BYTES);
        assert_eq!(due(), Some(vec![]));
    }
}

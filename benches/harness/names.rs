//! Lists of distinct keys or members, generated or read from a file.

use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hashbrown::HashSet;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use zstore::MAX_MEMBER_LEN;

pub struct Names {
    bytes: Vec<u8>,
    /// Where each name starts, and where the last one ends.
    bounds: Vec<usize>,
}

impl Names {
    fn with_capacity(names: usize, bytes: usize) -> Result<Self> {
        let mut list = Self { bytes: Vec::new(), bounds: vec![0] };
        let reserved = list.bytes.try_reserve_exact(bytes).and(list.bounds.try_reserve_exact(names));
        reserved.with_context(|| format!("{names} names of {bytes} bytes in all do not fit in memory"))?;
        Ok(list)
    }

    /// Names such as `user:004217c9`: as much of `prefix` as fits, a number,
    /// and random hex digits up to a random length in `len`.
    pub fn generate(prefix: &str, count: usize, len: RangeInclusive<usize>) -> Result<Self> {
        let digits = count.saturating_sub(1).max(1).ilog10() as usize + 1;
        let shortest = *len.start();
        ensure!(digits <= shortest, "{count} distinct members need a length of at least {digits}, not {shortest}");
        let prefix = &prefix[..prefix.len().min(shortest - digits)];
        let mut names = Self::with_capacity(count, count.saturating_mul(*len.end()))?;
        let mut rng = SmallRng::seed_from_u64(0);
        for number in 0..count {
            let end = names.bytes.len() + rng.random_range(len.clone());
            write!(names.bytes, "{prefix}{number:0digits$}")?;
            names.bytes.resize_with(end, || b"0123456789abcdef"[rng.random_range(0..16)]);
            names.bounds.push(end);
        }
        Ok(names)
    }

    /// One name a line, as bytes. Outer spaces, blank lines and repeats are left out.
    pub fn read(path: &Path) -> Result<Self> {
        let file = fs::read(path).with_context(|| format!("cannot read the members file {path:?}"))?;
        ensure!(
            !file.starts_with(b"\xff\xfe") && !file.starts_with(b"\xfe\xff"),
            "the members file {path:?} is UTF-16: save it as UTF-8"
        );
        let text = file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&file);
        let mut names = Self::with_capacity(0, text.len())?;
        let mut seen = HashSet::new();
        for line in text.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii) {
            ensure!(
                line.len() <= MAX_MEMBER_LEN,
                "the members file {path:?} has a line of {} bytes, and a member may have {MAX_MEMBER_LEN}",
                line.len()
            );
            if !line.is_empty() && seen.insert(line) {
                names.bytes.extend_from_slice(line);
                names.bounds.push(names.bytes.len());
            }
        }
        ensure!(!seen.is_empty(), "the members file {path:?} has no members: give one on each line");
        Ok(names)
    }

    /// `copies` of each name: `ann`, `ann1`, `ann2` and so on.
    pub fn numbered(&self, copies: u8) -> Result<Self> {
        let mut names = Self::with_capacity(self.len() * usize::from(copies), 0)?;
        for (name, copy) in self.iter().flat_map(|name| (0..copies).map(move |copy| (name, copy))) {
            names.bytes.extend_from_slice(name);
            if copy > 0 {
                write!(names.bytes, "{copy}")?;
            }
            names.bounds.push(names.bytes.len());
        }
        Ok(names)
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn mean_bytes(&self) -> f64 {
        self.bytes.len() as f64 / self.len() as f64
    }

    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.bounds[index]..self.bounds[index + 1]]
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }
}

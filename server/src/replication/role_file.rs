//! The file in which a server remembers what REPLICAOF last said.
//!
//! It also has the `--replicaof` of that time. While the flag stays the same the file wins, or a restart
//! would undo a failover. Once somebody has changed the flag, that wins.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};

use super::options::Address;

const NAME: &str = "zstore.role";
const NO_ONE: &str = "no one";

pub(super) struct RoleFile {
    folder: PathBuf,
    flag: Option<Address>,
}

fn text(primary: Option<&Address>) -> String {
    primary.map_or(NO_ONE.into(), Address::to_string)
}

fn parse(line: Option<&str>, name: &str) -> Option<Option<Address>> {
    match line?.strip_prefix(name)?.strip_prefix(' ')? {
        NO_ONE => Some(None),
        address => address.parse().ok().map(Some),
    }
}

impl RoleFile {
    pub fn new(folder: &Path, flag: Option<Address>) -> Self {
        Self { folder: folder.into(), flag }
    }

    /// The primary to start with.
    pub fn read(&self) -> anyhow::Result<Option<Address>> {
        let path = self.folder.join(NAME);
        let content = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(self.flag.clone()),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut lines = content.lines();
        let remembered = parse(lines.next(), "replicaof").zip(parse(lines.next(), "flag"));
        let (primary, flag) = remembered.ok_or_else(|| anyhow!("{} is damaged; remove it", path.display()))?;
        if flag == self.flag {
            return Ok(primary);
        }
        // Or the old role would come back with the old flag.
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        Ok(self.flag.clone())
    }

    pub fn write(&self, primary: Option<&Address>) -> io::Result<()> {
        let (path, unfinished) = (self.folder.join(NAME), self.folder.join(format!("{NAME}.new")));
        let mut file = File::create(&unfinished)?;
        file.write_all(format!("replicaof {}\nflag {}\n", text(primary), text(self.flag.as_ref())).as_bytes())?;
        file.sync_all()?;
        fs::rename(unfinished, path)?;
        match File::open(&self.folder)?.sync_all() {
            // Some shared folders cannot be synced.
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
            synced => synced,
        }
    }
}

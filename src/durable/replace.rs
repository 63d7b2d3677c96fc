//! Replacing all of a store's data with a save that comes from elsewhere.

use std::io::{self, Read, Write};

use super::save::{Hashing, Saver};
use crate::log::Save;
use crate::rdb::{self, Loaded};
use crate::{Store, engine};

impl Store {
    /// Replaces all keys, at one instant, with those of the RDB file in `reader`, as a replica's full sync does.
    ///
    /// The old keys stay until the whole file has proved sound, so both need room. Open cursors keep their
    /// meaning, watches see a flush, and subscriptions end with [`Lagged`](crate::Lagged). A durable store makes
    /// the file its save, so a crash leaves the old keys or the new.
    ///
    /// # Errors
    ///
    /// As [`rdb::load_from`], or the file could not be kept. The old keys stay then.
    pub fn replace_from(&self, reader: impl Read) -> Result<Loaded, rdb::Error> {
        let Some(keeper) = self.keeper() else {
            let (sets, loaded) = rdb::read_sets(self, reader)?;
            return sets.place(|keys, len| engine::replace(self.scope().engine(), keys, len, None)).map(|()| loaded);
        };
        replace_durably(self, &keeper.saver, reader)
    }
}

fn replace_durably(store: &Store, saver: &Saver, reader: impl Read) -> Result<Loaded, rdb::Error> {
    let mut file = rdb::Unfinished::create(&saver.path)?;
    let (read, hash) = file.write(|copy| {
        let mut copy = Hashing::new(copy);
        Ok((rdb::read_sets(store, Copying { reader, copy: &mut copy }), copy.hash()))
    })?;
    let ((sets, loaded), mut is_renamed) = (read?, saver.turn.lock());
    saver.settle(&mut is_renamed)?;
    let adopt = Box::new(|cut| saver.disk().announce(Save { hash, cut }).and_then(|()| file.rename()));
    sets.place(|keys, len| engine::replace(&saver.engine, keys, len, Some(adopt)))?;
    *is_renamed = true;
    *saver.saved_memory.lock() = store.stats().bytes;
    let settled = saver.settle(&mut is_renamed);
    drop(is_renamed);
    if settled.is_err() {
        // The keys are in place, so this is no error of the call. A save tries again, and shows in the status.
        _ = saver.save();
    }
    Ok(loaded)
}

struct Copying<R, W> {
    reader: R,
    copy: W,
}

impl<R: Read, W: Write> Read for Copying<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.reader.read(buffer)?;
        self.copy.write_all(&buffer[..len]).map(|()| len)
    }
}

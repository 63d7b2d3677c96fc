//! Reading a log's files back into a store. Nothing here changes a file.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use super::error::OpenError;
use crate::log::frame::{Frame, Header, Status};
use crate::log::{Cut, Decoder, Event, Offset, files};
use crate::tuning::UNRESERVED_CHANGES;
use crate::{Member, Members, Result, Store};

/// Where the usable log ends, and what has to be mended before it can go on.
pub struct End {
    /// The start of the segment that it ends in, which may have no file.
    pub segment: Offset,
    pub offset: Offset,
    pub generation: u64,
    pub records: u64,
    /// The bytes that were written to that segment after the end.
    pub torn_bytes: u64,
    /// Records that were tentative, each with its segment and the header that cancels it.
    pub abandoned: Vec<(Offset, Offset, Header)>,
}

/// Replays from `from` on. Tentative records were seen by nobody, but only if the system has stayed up.
pub fn replay(store: &Store, folder: &Path, from: Cut, synced: Offset, is_same_boot: bool) -> Result<End, OpenError> {
    let (mut decoder, mut batch, mut events) = (Decoder::new(from.generation), Batch::new(store), Vec::new());
    let (segment, generation) = (from.offset, from.generation);
    let mut end = End { segment, offset: segment, generation, records: 0, torn_bytes: 0, abandoned: Vec::new() };
    'segments: loop {
        let path = files::segment_path(folder, end.segment);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(OpenError::at(&path))?,
        };
        let damaged = |end: &End| OpenError::Damaged { path: path.clone(), at: end.offset - end.segment };
        loop {
            let rest = bytes.get((end.offset - end.segment) as usize..).unwrap_or_default();
            let may_skip = is_same_boot && end.offset >= synced;
            let Some(frame) =
                Frame::parse(rest, end.offset).filter(|frame| frame.status != Status::Tentative || may_skip)
            else {
                if end.offset < synced {
                    return Err(damaged(&end));
                }
                batch.flush().map_err(|_| damaged(&end))?;
                return Ok(End { generation: decoder.generation(), torn_bytes: files::written_len(rest), ..end });
            };
            match frame.status {
                Status::Tentative => {
                    end.abandoned.push((
                        end.segment,
                        end.offset,
                        Header::of_body(Status::Cancelled, frame.body, end.offset),
                    ));
                }
                Status::End => {
                    end.offset += frame.span as u64;
                    end.segment = end.offset;
                    continue 'segments;
                }
                Status::Committed | Status::Cancelled => {
                    decoder.take(&frame, &mut events).map_err(|_| damaged(&end))?;
                    end.records += u64::from(!events.is_empty());
                    events.drain(..).try_for_each(|event| batch.add(event)).map_err(|_| damaged(&end))?;
                }
            }
            end.offset += frame.span as u64;
        }
    }
}

/// Gathers a run of additions to one key, or of removals, into one write, whose cache misses then overlap.
struct Batch<'s> {
    store: &'s Store,
    key: Member,
    removes: bool,
    members: Members,
}

impl<'s> Batch<'s> {
    fn new(store: &'s Store) -> Self {
        Batch { store, key: Member::EMPTY, removes: false, members: Members::new() }
    }

    fn add(&mut self, event: Event) -> Result<()> {
        let Event::Member { key, member, new, .. } = event else {
            self.flush()?;
            return self.store.apply(&event);
        };
        if key != self.key || self.removes != new.is_none() || self.members.len() == UNRESERVED_CHANGES {
            self.flush()?;
            (self.key, self.removes) = (key, new.is_none());
        }
        self.members.push(&member, new.unwrap_or_default());
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        match self.removes {
            _ if self.members.is_empty() => {}
            true => _ = self.store.zrem_multiple(&self.key, self.members.iter().map(|(member, _)| member)),
            false => _ = self.store.zadd_multiple(&self.key, self.members.iter())?,
        }
        self.members.truncate(0);
        Ok(())
    }
}

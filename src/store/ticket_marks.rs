//! Finding a ticket that comes after everyone at some points, without reading the order.
//!
//! Numbers of points are hashed to a fixed number of *marks*, and a mark stays beyond the ticket of every
//! member whose points hash to it. The marks belong to the set and observe each of its writes before
//! it takes effect, whoever makes it. So a writer that has loaded a head sees marks that cover that head.
//! The members that the set had earlier are taken in by a scan, one step for each submission.

use std::any::Any;

use super::points::{Tickets, points_of};
use super::{Cursor, PositionRange};
use crate::Members;
use crate::engine::Scope;
use crate::order::Change;
use crate::set::{Observer, ScanStep, View};
use crate::sync::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{AtomicU32, AtomicU64};
use crate::tuning::{SCAN_STEP, TICKET_MARKS};

const SCAN_COMPLETE: u64 = u64::MAX;

pub struct TicketMarks {
    /// Relaxed: the swap of the head, or `scanned`, publishes them. `u32::MAX` stands for any higher ticket too.
    marks: [AtomicU32; TICKET_MARKS],
    /// The cursor of the scan. Release pairs with the Acquire of whoever relies on the marks, or scans on.
    scanned: AtomicU64,
}

/// A set whose marks still lack some of its earlier members.
pub struct Unscanned {
    set_id: usize,
}

impl Observer for TicketMarks {
    fn observe(&self, changes: &[Change]) {
        changes.iter().filter_map(Change::after).for_each(|score| self.raise(score));
    }
}

impl TicketMarks {
    /// There are none for a view with a transaction's own changes, which nothing has observed yet.
    #[inline]
    fn of<'a>(view: &View<'a>) -> Option<&'a Self> {
        (&**view.commit()?.set().observer.get()? as &dyn Any).downcast_ref()
    }

    #[inline]
    fn mark(&self, points: i64) -> &AtomicU32 {
        // Fibonacci hashing, which spreads round numbers too.
        &self.marks[((points as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - TICKET_MARKS.ilog2())) as usize]
    }

    #[inline]
    fn raise(&self, score: f64) {
        let points = points_of(score);
        self.mark(points).fetch_max(u32::try_from(Tickets::at(points).beyond(score)).unwrap_or(u32::MAX), Relaxed);
    }

    /// A ticket after that of everyone in `view` who has `points`, if the marks know one close to the integer.
    #[inline]
    pub fn ticket(view: &View<'_>, points: i64) -> Option<u64> {
        let marks = Self::of(view).filter(|marks| marks.scanned.load(Acquire) == SCAN_COMPLETE)?;
        let ticket = marks.mark(points).load(Relaxed);
        (ticket < u32::MAX && Tickets::at(points).is_close(ticket.into())).then_some(ticket.into())
    }

    /// Gives the set marks if it is large enough to be worth their memory, and tells whether they need scanning.
    pub fn attach(view: &View<'_>) -> Option<Unscanned> {
        let set = view.commit().filter(|_| view.len() >= TICKET_MARKS)?.set();
        set.observer.get_or_init(|| {
            Box::new(TicketMarks { marks: std::array::from_fn(|_| AtomicU32::new(0)), scanned: AtomicU64::new(0) })
        });
        (Self::of(view)?.scanned.load(Acquire) != SCAN_COMPLETE).then_some(Unscanned { set_id: set.id })
    }
}

impl Unscanned {
    /// Takes one step of the scan. The write that attached the marks must have taken effect: any
    /// writer that missed them loaded an earlier head, and so has finished or is bound to lose.
    pub fn scan_step(self, scope: Scope<'_>, key: &[u8]) {
        scope.read(key, |view| {
            let is_same_set = view.commit()?.set().id == self.set_id;
            let marks = TicketMarks::of(view).filter(|_| is_same_set)?;
            let range = PositionRange::ALL.left_at(marks.scanned.load(Acquire).into())?;
            let (positions, mut members) = (&scope.engine().keyspace.positions, Members::new());
            let step = ScanStep { range, count: SCAN_STEP, whole_if_packed: false, filter: None, positions };
            let next = step.run(view, &mut members).next;
            members.iter().for_each(|(_, score)| marks.raise(score));
            Some(marks.scanned.fetch_max(next.map_or(SCAN_COMPLETE, |next| Cursor::at(next).into()), Release))
        });
    }
}

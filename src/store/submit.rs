//! Giving a member whole points, and the last place among those who have them.
//!
//! The usual submission takes its ticket from the set's marks. Failing that it reads
//! the order, and if the tickets there have run out it renumbers them in a transaction.

use std::ops::Range;

use super::add::check_len;
use super::points::{Submission, Tickets, points_of, scores_of};
use super::ticket_marks::TicketMarks;
use super::{End, Mode, Store};
use crate::Result;
use crate::engine::{Retries, Scope};
use crate::error::{check_key, check_member};
use crate::order::Cut;
use crate::set::{Backlog, Delta, Found, Ordered, View};

impl<M: Mode> Store<M> {
    /// Changes a member's whole points and returns them. [`Leaderboard`](crate::Leaderboard) is built on this.
    ///
    /// If they change, the member goes behind all others with those points, as seen from the `best` end. Its score
    /// is then the points or a fraction worse, and [`points_of`] gives them back.
    ///
    /// It fails beyond [`MAX_POINTS`](crate::MAX_POINTS). It is usually lock-free, as [`zincr`](Self::zincr) is.
    /// [Now and then](crate::leaderboard#how-ties-are-kept) it waits as [`zremrange`](Self::zremrange) does.
    ///
    /// ```
    /// use zstore::{End, Submission};
    /// # let store = zstore::Store::new();
    /// store.zsubmit("board", "Ann", Submission::Add(5), End::Max)?;
    /// store.zsubmit("board", "Bob", Submission::Add(5), End::Max)?;
    /// assert_eq!(store.zrevrank("board", "Ann"), Some(0));
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zsubmit(
        &self,
        key: impl AsRef<[u8]>,
        member: impl AsRef<[u8]>,
        submission: Submission,
        best: End,
    ) -> Result<i64> {
        let request = Request { key: key.as_ref(), member: member.as_ref(), submission, best, may_add: true };
        Ok(request.run(self.scope())?.expect("there is no condition"))
    }

    /// As [`zsubmit`](Self::zsubmit), but `None` and no change unless the member is there.
    ///
    /// ```
    /// use zstore::{End, Submission};
    /// # let store = zstore::Store::new();
    /// assert_eq!(store.zsubmit_existing("board", "Ann", Submission::Add(5), End::Max)?, None);
    /// # Ok::<(), zstore::Error>(())
    /// ```
    #[inline]
    pub fn zsubmit_existing(
        &self,
        key: impl AsRef<[u8]>,
        member: impl AsRef<[u8]>,
        submission: Submission,
        best: End,
    ) -> Result<Option<i64>> {
        Request { key: key.as_ref(), member: member.as_ref(), submission, best, may_add: false }.run(self.scope())
    }
}

struct Request<'a> {
    key: &'a [u8],
    member: &'a [u8],
    submission: Submission,
    best: End,
    may_add: bool,
}

enum Outcome {
    Kept(Option<i64>),
    Moved(i64),
    /// No ticket was found for these points, and nothing was changed.
    NoTicket(i64),
}

impl Outcome {
    fn points(self) -> Option<i64> {
        match self {
            Outcome::Kept(points) => points,
            Outcome::Moved(points) => Some(points),
            Outcome::NoTicket(_) => unreachable!("the caller goes on until there is a ticket"),
        }
    }
}

impl Request<'_> {
    fn run(&self, scope: Scope<'_>) -> Result<Option<i64>> {
        check_key(self.key)?;
        check_member(self.member)?;
        let outcome = scope.write(self.key, Retries::ENDLESS, |view, delta| {
            self.attempt(view, delta, |points| match view.commit() {
                Some(_) => TicketMarks::ticket(view, points),
                // A packed set's order needs no lock, and a transaction has no race to lose.
                None => self.ticket_from_order(view, points),
            })
        })?;
        if let Outcome::NoTicket(_) = outcome { self.run_in_order(scope) } else { Ok(outcome.points()) }
    }

    #[inline(never)]
    fn run_in_order(&self, scope: Scope<'_>) -> Result<Option<i64>> {
        let (outcome, unscanned) = scope.write(self.key, Retries::FEW, |view, delta| {
            // A transaction's write has not taken effect when it returns, so it could not scan.
            let unscanned = matches!(scope, Scope::Direct(_)).then(|| TicketMarks::attach(view)).flatten();
            Ok((self.attempt(view, delta, |points| self.ticket_from_order(view, points))?, unscanned))
        })?;
        match (&outcome, unscanned) {
            (Outcome::NoTicket(_), _) => return scope.together(&[self.key], |scope| self.run_reserved(scope)),
            (Outcome::Moved(_), Some(unscanned)) => unscanned.scan_step(scope, self.key),
            _ => {}
        }
        Ok(outcome.points())
    }

    fn run_reserved(&self, scope: Scope<'_>) -> Result<Option<i64>> {
        loop {
            let outcome = scope.write(self.key, Retries::FEW, |view, delta| {
                self.attempt(view, delta, |points| self.ticket_from_order(view, points))
            })?;
            match outcome {
                Outcome::NoTicket(points) => self.renumber(scope, points),
                done => return Ok(done.points()),
            }
        }
    }

    #[inline(always)]
    fn attempt<'a>(
        &self,
        view: &View<'a>,
        delta: &mut Delta<'a>,
        ticket: impl FnOnce(i64) -> Option<u64>,
    ) -> Result<Outcome> {
        let found = view.find(self.member);
        let current = found.score.map(points_of);
        if current.is_none() && !self.may_add {
            return Ok(Outcome::Kept(None));
        }
        let points = self.submission.apply(current, self.best)?;
        if current == Some(points) {
            return Ok(Outcome::Kept(current));
        }
        check_len(view.len() + usize::from(current.is_none()))?;
        let Some(ticket) = ticket(points) else { return Ok(Outcome::NoTicket(points)) };
        delta.set(self.member, found, Some(Tickets::at(points).score(ticket, self.best)));
        Ok(Outcome::Moved(points))
    }

    /// The ticket after the last one at `points`, or `None` if those should be renumbered first.
    /// The order may be later than the view, but then a write on the view loses its race.
    #[inline(never)]
    fn ticket_from_order(&self, view: &View<'_>, points: i64) -> Option<u64> {
        let (tying, last) = view.ordered(Backlog::Short, |order| {
            let ranks = ranks_at(order, points);
            let last = if self.best == End::Max { ranks.clone().next() } else { ranks.clone().next_back() };
            (ranks.len() as u64, last.map(|rank| order.get(rank).1))
        });
        let (tickets, whole) = (Tickets::at(points), points as f64);
        let last = last.filter(|&last| if self.best == End::Max { last <= whole } else { last >= whole });
        let ticket = last.map_or(0, |last| tickets.beyond(last));
        match ticket < tickets.count() {
            // Renumbering waits until it at least halves the tickets, so its cost for each is constant.
            true => (tickets.is_close(ticket) || ticket <= 2 * tying).then_some(ticket),
            // With more members than tickets, the rest share the last.
            false => (tying >= tickets.count()).then(|| tickets.count() - 1),
        }
    }

    /// Gives the members at `points` the first tickets, in the order that they have.
    fn renumber(&self, scope: Scope<'_>, points: i64) {
        let (set, tickets) = (scope.snapshot(self.key), Tickets::at(points));
        let ranks = ranks_at(&set.ordered(), points);
        scope.modify(self.key, Retries::FEW, |_, delta| {
            for (index, (member, score)) in set.iter(ranks.clone()).enumerate() {
                let ticket = if self.best == End::Max { ranks.len() - 1 - index } else { index };
                // A bookmark follows its member only forwards, so no score gets worse. Equal scores may stay equal.
                let better = if self.best == End::Max { f64::max } else { f64::min };
                let renumbered = better(score, tickets.score(ticket as u64, self.best));
                delta.set(member, Found::at(Some(score)), Some(renumbered));
            }
        });
    }
}

fn ranks_at(order: &Ordered<'_>, points: i64) -> Range<usize> {
    let (low, high) = scores_of(points).into_inner();
    order.count_before(Cut::before(low, &[]))..order.count_up_to(high)
}

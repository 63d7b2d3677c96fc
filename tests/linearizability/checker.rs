//! Wing and Gong's search for an order that explains a history, with Lowe's memo of dead ends.

use std::collections::HashSet;

use crate::support::command::Step;
use crate::support::model::Model;
use crate::support::reply::Reply;

/// One finished call. Its times are readings of a counter that all threads share.
#[derive(Debug)]
pub struct Call {
    pub start: u64,
    pub end: u64,
    pub step: Step,
    pub reply: Reply,
}

/// Each thread's calls, in the order that it made them.
pub type History = [Vec<Call>];

/// Whether the model, starting from `model`, can give every reply in some
/// order in which no call comes before one that ended before it started.
pub fn is_linearizable(model: &Model, history: &History) -> bool {
    // How many calls of each thread are placed, and the state that they leave.
    let start = (vec![0; history.len()], model.clone());
    let mut visited = HashSet::new();
    let mut open = vec![start];
    while let Some((placed, model)) = open.pop() {
        let next_calls =
            || (0..history.len()).filter_map(|thread| Some((thread, history[thread].get(placed[thread])?)));
        let Some(first_end) = next_calls().map(|(_, call)| call.end).min() else {
            return true;
        };
        for (thread, call) in next_calls().filter(|(_, call)| call.start < first_end) {
            let (mut placed, mut model) = (placed.clone(), model.clone());
            placed[thread] += 1;
            if model.step(&call.step).admits(&call.reply) && visited.insert((placed.clone(), model.clone())) {
                open.push((placed, model));
            }
        }
    }
    false
}

pub fn describe(history: &History) -> String {
    let numbered = history.iter().enumerate();
    let mut calls: Vec<_> = numbered.flat_map(|(thread, calls)| calls.iter().map(move |call| (thread, call))).collect();
    calls.sort_by_key(|(_, call)| call.start);
    let line = |(thread, Call { start, end, step, reply }): (usize, &Call)| {
        format!("{start:3}..{end:<3} thread {thread}: {step:?}\n{:19}-> {reply:?}\n", "")
    };
    calls.into_iter().map(line).collect()
}

mod tests {
    use super::*;
    use crate::support::command::{Bytes, Command, Ending, KeyCommand};

    fn call(start: u64, end: u64, step: Step, reply: impl Into<Reply>) -> Vec<Call> {
        vec![Call { start, end, step, reply: reply.into() }]
    }

    fn incr(key: &str) -> Command {
        Command::Key(Bytes::new(key), KeyCommand::Incr(Bytes::new("m"), 1.0))
    }

    fn exists(key: &str) -> Step {
        Step::on(&Bytes::new(key), KeyCommand::Exists)
    }

    fn accepts(history: &History) -> bool {
        is_linearizable(&Model::default(), history)
    }

    #[test]
    fn a_stale_read_is_rejected_unless_it_overlaps_the_write() {
        let write = || call(0, 2, Step::Command(incr("a")), 1.0);
        assert!(accepts(&[write(), call(1, 4, exists("a"), false)]));
        assert!(!accepts(&[write(), call(3, 4, exists("a"), false)]));
    }

    #[test]
    fn a_lost_update_is_rejected() {
        let write = |start, total| call(start, start + 5, Step::Command(incr("a")), total);
        assert!(accepts(&[write(0, 2.0), write(1, 1.0)]));
        assert!(!accepts(&[write(0, 1.0), write(1, 1.0)]));
    }

    #[test]
    fn half_a_transaction_is_rejected() {
        let history = |sees_a, then_sees_b| {
            let both = Step::Transaction(vec![incr("a"), incr("b")], Ending::Commit);
            [call(0, 9, both, (1.0, 1.0)), call(1, 2, exists("a"), sees_a), call(3, 4, exists("b"), then_sees_b)]
        };
        assert!(accepts(&history(false, true)));
        assert!(!accepts(&history(true, false)));
    }
}

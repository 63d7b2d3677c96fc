//! Freezes some commands at every combination of steps, and runs others meanwhile.

use crate::commands::Command;
use crate::scenes::{KEY, Setup};
use crate::stepped::{Stepped, note_progress};

/// What the progress table says of the writers among the runners.
#[derive(Clone, Copy, PartialEq)]
pub enum Writers {
    Absent,
    NeverWait,
    WaitForReservation,
}

#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub setup: Setup,
    /// Each is started on a thread of its own, and frozen.
    pub victims: &'a [Command],
    /// These must then complete, one after another.
    pub runners: &'a [Command],
    pub writers: Writers,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    /// The victims' and then the runners'.
    replies: Vec<String>,
    contents: String,
}

impl Trial<'_> {
    /// Each outcome must be that of running the victims whole, somewhere among the runners.
    pub fn run(self) {
        let allowed: Vec<_> = self.orders().iter().map(|order| self.run_serially(order)).collect();
        let mut steps = vec![0; self.victims.len()];
        // Counts like an odometer, whose wheels turn over where their commands end.
        loop {
            let ended = self.run_frozen(&steps, &allowed);
            let Some(wheel) = ended.unwrap_or(steps.len()).checked_sub(1) else {
                return assert!(steps[0] > 0, "{} took no step", self.victims[0].source);
            };
            steps[wheel] += 1;
            steps[wheel + 1..].fill(0);
        }
    }

    /// Returns the first victim that ended before it could be frozen.
    fn run_frozen(self, steps: &[usize], allowed: &[Outcome]) -> Option<usize> {
        let sources = |commands: &[Command]| commands.iter().map(|command| command.source).collect::<Vec<_>>();
        let (victims, runners) = (sources(self.victims), sources(self.runners));
        let trial = format!("{runners:?} on {}, with {victims:?} frozen after {steps:?} steps", self.setup.name);
        note_progress(trial.clone());

        let scene = self.setup.build();
        let start = |(&victim, &steps)| Stepped::start(&scene, victim, steps);
        let frozen: Vec<_> = self.victims.iter().zip(steps).map(start).collect();
        let ended = frozen.iter().position(|victim| !victim.is_frozen());

        // Asked only where needed, because asking helps the victim before the runners can.
        let may_wait = self.writers == Writers::WaitForReservation && scene.is_reserved(KEY);
        let runners = self.runners.iter().filter(|_| !may_wait);
        let answers: Vec<_> = runners.map(|runner| (runner.run)(&scene)).collect();
        let replies = frozen.into_iter().map(Stepped::finish).chain(answers).collect();
        if !may_wait {
            let outcome = Outcome { replies, contents: scene.contents() };
            assert!(allowed.contains(&outcome), "{trial} gave\n{outcome:?}\ninstead of one of {allowed:#?}");
        }
        ended
    }

    /// Indexes into the victims and then the runners, which keep their order.
    fn orders(self) -> Vec<Vec<usize>> {
        let runners = (0..self.runners.len()).map(|index| self.victims.len() + index).collect();
        (0..self.victims.len()).fold(vec![runners], |orders: Vec<Vec<_>>, victim| {
            let with_victim =
                |order: Vec<_>| (0..=order.len()).map(move |at| [&order[..at], &[victim], &order[at..]].concat());
            orders.into_iter().flat_map(with_victim).collect()
        })
    }

    fn run_serially(self, order: &[usize]) -> Outcome {
        let (scene, commands) = (self.setup.build(), [self.victims, self.runners].concat());
        let mut replies = vec![String::new(); commands.len()];
        order.iter().for_each(|&index| replies[index] = (commands[index].run)(&scene));
        Outcome { replies, contents: scene.contents() }
    }
}

//! When to save, in the form of Redis's `save` setting.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Copy)]
struct Rule {
    seconds: u64,
    changes: u64,
}

/// No rules means no saves unless a client asks.
#[derive(Clone)]
pub(crate) struct SaveRules(Vec<Rule>);

impl SaveRules {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether to start a save, `elapsed` after the last one started. It starts early by `lead`,
    /// though by no more than half its period, so that it is on disk when the period ends.
    pub fn is_due(&self, changes: u64, elapsed: Duration, lead: Duration) -> bool {
        self.0.iter().any(|rule| {
            let period = Duration::from_secs(rule.seconds);
            changes >= rule.changes.max(1) && elapsed >= period - lead.min(period / 2)
        })
    }
}

impl FromStr for SaveRules {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const INVALID: &str = r#"expected pairs of seconds and changes, such as "60 1", or """#;
        let numbers: Result<Vec<u64>, _> = text.split_whitespace().map(str::parse).collect();
        let numbers = numbers.map_err(|_| INVALID)?;
        let rules = numbers.chunks(2).map(|pair| match *pair {
            [seconds, changes] if seconds > 0 => Ok(Rule { seconds, changes }),
            _ => Err(INVALID),
        });
        rules.collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for SaveRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self.0.iter().map(|rule| format!("{} {}", rule.seconds, rule.changes)).collect();
        f.write_str(&pairs.join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_save_starts_in_time_to_end_within_its_period() {
        let rules: SaveRules = "60 1 10 1000".parse().unwrap();
        let due =
            |changes, elapsed, lead| rules.is_due(changes, Duration::from_secs(elapsed), Duration::from_secs(lead));
        assert!(!due(0, 3600, 0));
        assert!(!due(1, 54, 5) && due(1, 55, 5));
        assert!(!due(1, 29, 100) && due(1, 30, 100));
        assert!(!due(999, 10, 0) && due(1000, 10, 0));
    }
}

//! The consumer of every contender's results.

/// Reads each byte of each member, and its score, so that nobody is timed
/// handing out pointers that are never followed.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Digest {
    pub members: u64,
    sum: u64,
}

impl Digest {
    #[inline(always)]
    pub fn read(&mut self, member: &[u8], score: f64) {
        let word = |bytes: &[u8; 8]| u64::from_le_bytes(*bytes);
        let half = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        // Overlapping reads keep the branches few, so the consumer stays cheap.
        let bytes = if let (Some(first), Some(last)) = (member.first_chunk(), member.last_chunk()) {
            let mut sum = word(first) ^ word(last);
            if member.len() > 16 {
                sum = member[8..].as_chunks().0.iter().fold(sum, |sum, chunk| sum ^ word(chunk));
            }
            sum
        } else if let (Some(first), Some(last)) = (member.first_chunk(), member.last_chunk()) {
            half(first) + half(last)
        } else {
            member.iter().copied().map(u64::from).sum()
        };
        self.members += 1;
        self.sum = self.sum.wrapping_add(bytes ^ score.to_bits());
    }

    #[inline(always)]
    pub fn read_all<'a>(&mut self, members: impl Iterator<Item = (&'a [u8], f64)>) {
        members.for_each(|(member, score)| self.read(member, score));
    }

    pub fn merge(self, other: Self) -> Self {
        Self { members: self.members + other.members, sum: self.sum.wrapping_add(other.sum) }
    }
}

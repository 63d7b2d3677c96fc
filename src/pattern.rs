//! Redis's glob patterns.
//!
//! A pattern is cut at its stars into segments of fixed length. The first and
//! last are anchored, and each one between takes its leftmost match, which is
//! never worse than a later one. So there is no backtracking.

/// A compiled glob pattern: `*`, `?`, `[a-c]`, `[^a]` and `\` escapes.
///
/// Matching is bytewise and case-sensitive, and takes at most
/// O(pattern × text) time. Every byte string is a valid pattern.
///
/// ```
/// let pattern = zstore::Pattern::new("J*[mn]?");
/// assert!(pattern.matches(b"Jeremy"));
/// assert!(!pattern.matches(b"John"));
/// ```
#[derive(Clone, Debug)]
pub struct Pattern {
    /// What comes before the first star.
    prefix: Segment,
    /// What follows each run of stars.
    after_stars: Vec<Segment>,
}

#[derive(Clone, Debug)]
enum Segment {
    Literal(Vec<u8>),
    Atoms(Vec<Atom>),
}

#[derive(Clone, Debug)]
enum Atom {
    Byte(u8),
    Any,
    /// One bit for each byte value.
    Class(Box<[u64; 4]>),
}

impl Pattern {
    /// Compiles `pattern`.
    pub fn new(pattern: impl AsRef<[u8]>) -> Self {
        let mut rest = pattern.as_ref();
        let prefix = Segment::parse(&mut rest);
        let mut after_stars = Vec::new();
        while !rest.is_empty() {
            rest = &rest[rest.iter().take_while(|&&byte| byte == b'*').count()..];
            after_stars.push(Segment::parse(&mut rest));
        }
        Pattern { prefix, after_stars }
    }

    /// Whether the pattern matches the whole of `text`.
    #[inline]
    pub fn matches(&self, text: &[u8]) -> bool {
        let Some((start, rest)) = text.split_at_checked(self.prefix.len()) else { return false };
        self.prefix.matches(start) && self.matches_after_prefix(rest)
    }

    #[inline]
    fn matches_after_prefix(&self, text: &[u8]) -> bool {
        let Some((suffix, between)) = self.after_stars.split_last() else { return text.is_empty() };
        let Some(suffix_start) = text.len().checked_sub(suffix.len()) else { return false };
        let (middle, end) = text.split_at(suffix_start);
        suffix.matches(end) && between.iter().try_fold(middle, |rest, segment| segment.skip_past(rest)).is_some()
    }

    /// The longest run of bytes that every match contains.
    pub(crate) fn required_bytes(&self) -> &[u8] {
        let literals = self.after_stars.iter().chain([&self.prefix]).filter_map(|segment| match segment {
            Segment::Literal(bytes) => Some(&bytes[..]),
            Segment::Atoms(_) => None,
        });
        literals.max_by_key(|bytes| bytes.len()).unwrap_or_default()
    }

    pub(crate) fn matches_everything(&self) -> bool {
        self.prefix.len() == 0 && matches!(&self.after_stars[..], [only] if only.len() == 0)
    }
}

impl Segment {
    /// Consumes `rest` up to the next star.
    fn parse(rest: &mut &[u8]) -> Segment {
        let mut atoms = Vec::new();
        loop {
            let (atom, tail) = match *rest {
                [] | [b'*', ..] => break,
                [b'?', tail @ ..] => (Atom::Any, tail),
                [b'[', tail @ ..] => Atom::parse_class(tail),
                [b'\\', byte, tail @ ..] | [byte, tail @ ..] => (Atom::Byte(*byte), tail),
            };
            atoms.push(atom);
            *rest = tail;
        }
        let literal = atoms.iter().map(|atom| if let Atom::Byte(byte) = atom { Some(*byte) } else { None });
        literal.collect::<Option<_>>().map_or(Segment::Atoms(atoms), Segment::Literal)
    }

    #[inline]
    fn len(&self) -> usize {
        match self {
            Segment::Literal(bytes) => bytes.len(),
            Segment::Atoms(atoms) => atoms.len(),
        }
    }

    /// `text` has the segment's length.
    #[inline]
    fn matches(&self, text: &[u8]) -> bool {
        match self {
            // Most texts differ at once, so a loop beats a call to `memcmp`.
            Segment::Literal(bytes) => bytes.iter().zip(text).all(|(expected, byte)| expected == byte),
            Segment::Atoms(atoms) => atoms.iter().zip(text).all(|(atom, &byte)| atom.matches(byte)),
        }
    }

    /// What follows the leftmost match of a non-empty segment.
    fn skip_past<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        const WORTH_A_SEARCHER: usize = 64;
        let start = match self {
            Segment::Literal(bytes) if text.len() > WORTH_A_SEARCHER => memchr::memmem::find(text, bytes),
            _ => text.windows(self.len()).position(|window| self.matches(window)),
        };
        Some(&text[start? + self.len()..])
    }
}

impl Atom {
    /// Parses what follows a `[`. The end of the pattern closes an open class.
    fn parse_class(pattern: &[u8]) -> (Atom, &[u8]) {
        let negated = pattern.first() == Some(&b'^');
        let mut rest = &pattern[usize::from(negated)..];
        let mut bits = [0u64; 4];
        loop {
            let (from, to, tail) = match rest {
                [] | [b']', ..] => break,
                [b'\\', byte, tail @ ..] => (byte, byte, tail),
                [from, b'-', to, tail @ ..] => (from.min(to), from.max(to), tail),
                [byte, tail @ ..] => (byte, byte, tail),
            };
            (*from..=*to).for_each(|byte| bits[usize::from(byte / 64)] |= 1 << (byte % 64));
            rest = tail;
        }
        let bits = bits.map(|word| if negated { !word } else { word });
        (Atom::Class(Box::new(bits)), rest.get(1..).unwrap_or_default())
    }

    #[inline]
    fn matches(&self, byte: u8) -> bool {
        match self {
            Atom::Byte(expected) => *expected == byte,
            Atom::Any => true,
            Atom::Class(bits) => bits[usize::from(byte / 64)] >> (byte % 64) & 1 == 1,
        }
    }
}

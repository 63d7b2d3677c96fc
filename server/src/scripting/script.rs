//! A script's text, its name, and what its first line declares.

use std::fmt;

/// The most bytes in one script.
const MAX_SCRIPT_LEN: usize = 4 << 20;
/// The most bytes of a script's first line that an error repeats.
const MAX_ECHO_LEN: usize = 128;

/// A SHA-1 hash in lower-case hexadecimal. That of its text names a script.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Digest([u8; 40]);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        let hash = sha1_smol::Sha1::from(bytes).digest().bytes();
        let nibble = |index: usize| hash[index / 2] >> (4 - index % 2 * 4) & 15;
        Self(std::array::from_fn(|index| b"0123456789abcdef"[usize::from(nibble(index))]))
    }

    /// Any name of the right length passes. One that is not hexadecimal just names no script.
    pub fn parse(name: &[u8]) -> Option<Self> {
        let mut digest = Self(name.try_into().ok()?);
        digest.0.make_ascii_lowercase();
        Some(digest)
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

/// The flags on a first line such as `#!lua flags=no-writes`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Declared {
    pub no_writes: bool,
    pub allow_oom: bool,
}

pub(crate) struct Script {
    pub digest: Digest,
    pub declared: Option<Declared>,
    /// The text without the declaration, whose line end stays so that line numbers hold.
    pub code: Box<[u8]>,
}

impl Script {
    /// The error is the text of a reply.
    pub fn new(text: &[u8]) -> Result<Self, String> {
        if text.len() > MAX_SCRIPT_LEN {
            return Err(format!("ERR a script has at most {MAX_SCRIPT_LEN} bytes"));
        }
        let (declared, code) = if text.starts_with(b"#!") {
            let (line, code) = text.split_at(memchr::memchr(b'\n', text).ok_or("ERR Invalid script shebang")?);
            (Some(parse_declaration(&String::from_utf8_lossy(line))?), code)
        } else {
            (None, text)
        };
        Ok(Self { digest: Digest::of(text), declared, code: code.into() })
    }
}

fn parse_declaration(line: &str) -> Result<Declared, String> {
    let refuse = |what, word| Err(format!("ERR {what}: {word:.MAX_ECHO_LEN$}"));
    let mut declared = Declared::default();
    for (index, word) in line.split_whitespace().enumerate() {
        match (index, word, word.strip_prefix("flags=")) {
            (0, "#!lua", _) | (1.., _, Some("")) => {}
            (0, ..) => return refuse("Unexpected engine in script shebang", word),
            (.., None) => return refuse("Unknown lua shebang option", word),
            (.., Some(flags)) => {
                for flag in flags.split(',') {
                    match flag {
                        "no-writes" => declared.no_writes = true,
                        "allow-oom" => declared.allow_oom = true,
                        "allow-stale" | "no-cluster" | "allow-cross-slot-keys" => {}
                        _ => return refuse("Unexpected flag in script shebang", flag),
                    }
                }
            }
        }
    }
    Ok(declared)
}

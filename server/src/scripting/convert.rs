//! Turns a command's reply into a Lua value, and a script's result into a reply, by Redis's rules.

use super::meter::{self, Stop};
use super::stack::{Item, Key, Stack, Table};
use crate::resp::number::{self, ScoreBuffer};
use crate::resp::{Protocol, Reply, Requests};

/// The deepest that the tables in a script's result may nest.
const MAX_DEPTH: usize = 256;

/// Copies the arguments of `redis.call` into `request`, or gives the text of an error.
pub(super) fn read_request(stack: &Stack<'_>, request: &mut Requests) -> Result<Result<(), &'static str>, Stop> {
    if stack.items().len() == 0 {
        return Ok(Err("ERR Please specify at least one argument for this redis lib call"));
    }
    request.clear();
    let mut digits = ScoreBuffer::default();
    for item in stack.items() {
        let word = match item {
            Item::String(word) => word,
            Item::Number(number) => digits.format(number),
            _ => return Ok(Err("ERR Lua redis lib command arguments must be strings or integers")),
        };
        meter::fit(request.size() + word.len())?;
        request.push_word(word);
    }
    request.end_request();
    Ok(Ok(()))
}

/// Pushes a table with one field.
pub(super) fn push_wrapped(stack: &mut Stack<'_>, field: &str, value: Item<'_>) {
    stack.push_table(0);
    stack.push(value);
    stack.set(Key::Name(field));
}

/// Pushes the first reply in `replies`, which this server encoded, and moves past it. No command that
/// a script may call replies with a map or a set.
pub(super) fn push_reply(stack: &mut Stack<'_>, replies: &mut &[u8]) -> Result<(), Stop> {
    let end = replies.iter().position(|&byte| byte == b'\r').expect("a reply starts with a line");
    let (kind, line) = (replies[0], &replies[1..end]);
    *replies = &replies[end + 2..];
    let integer = || number::parse_integer(line).expect("the line holds an integer");
    let mut body = || {
        let (body, rest) = replies.split_at(integer() as usize);
        *replies = &rest[2..];
        body
    };
    match (kind, line) {
        (b':', _) => stack.push(Item::Number(integer() as f64)),
        (b'$' | b'*', b"-1") => stack.push(Item::Boolean(false)),
        (b'$', _) => stack.push(Item::String(body())),
        (b'*', _) => {
            let len = integer() as usize;
            stack.push_table(len);
            for index in 1..=len {
                meter::spend(8)?;
                push_reply(stack, replies)?;
                stack.set(Key::Index(index));
            }
        }
        (b'+', _) => push_wrapped(stack, "ok", Item::String(line)),
        (b'-', _) => push_wrapped(stack, "err", Item::String(line)),
        (b',', _) => push_wrapped(stack, "double", number::parse_float(line).map_or(Item::Nil, Item::Number)),
        (b'=', _) => {
            let body = body();
            stack.push_table(0);
            push_wrapped(stack, "format", Item::String(&body[..3]));
            stack.push(Item::String(&body[4..]));
            stack.set(Key::Name("string"));
            stack.set(Key::Name("verbatim_string"));
        }
        _ => stack.push(Item::Nil),
    }
    if stack.is_over_limit() { Err(meter::stop(Stop::Memory)) } else { Ok(()) }
}

/// Writes a script's result.
pub(super) struct ResultWriter<'a> {
    start: usize,
    out: &'a mut Reply,
    /// The one that the script chose for its commands, which also decides what a boolean becomes.
    script_protocol: Protocol,
}

impl<'a> ResultWriter<'a> {
    pub fn new(out: &'a mut Reply, script_protocol: Protocol) -> Self {
        Self { start: out.mark(), out, script_protocol }
    }

    pub fn write(&mut self, item: Item<'_>, depth: usize) -> Result<(), Stop> {
        // Tables can share their parts, so a small value can make a vast reply.
        meter::spend(8)?;
        match item {
            Item::Number(number) => self.out.integer(truncate(number)),
            Item::String(string) => self.out.bulk(string),
            Item::Boolean(value) if self.script_protocol == Protocol::Resp3 => self.out.boolean(value),
            Item::Boolean(true) => self.out.integer(1),
            Item::Table(_) if depth == MAX_DEPTH => self.out.error(b"ERR reached lua stack limit"),
            Item::Table(table) => self.write_table(table, depth + 1)?,
            Item::Boolean(false) | Item::Nil | Item::Other => self.out.null(),
        }
        meter::fit(self.out.mark() - self.start)
    }

    fn write_table(&mut self, table: Table<'_>, depth: usize) -> Result<(), Stop> {
        let mut has_names = false;
        table.for_each(|key, _| {
            has_names |= matches!(key, Item::String(_));
            meter::spend(4)
        })?;
        if has_names {
            for field in ["err", "ok", "double", "big_number", "verbatim_string", "map", "set"] {
                if table.get(Key::Name(field), |value| self.write_field(field, value, depth))? {
                    return Ok(());
                }
            }
        }
        let is_present = |&index: &usize| table.get(Key::Index(index), |item| !matches!(item, Item::Nil));
        let len = (1..).take_while(is_present).count();
        self.out.array(len);
        (1..=len).try_for_each(|index| table.get(Key::Index(index), |item| self.write(item, depth)))
    }

    /// Writes the reply that a table with this field stands for, if the value is of the right type.
    fn write_field(&mut self, field: &str, value: Item<'_>, depth: usize) -> Result<bool, Stop> {
        match (field, value) {
            ("err", Item::String(text)) => self.out.error(text),
            ("ok", Item::String(text)) => self.out.untrusted_status(text),
            ("double", Item::Number(number)) => self.out.score(number),
            ("big_number", Item::String(digits)) => self.out.big_number(digits),
            ("verbatim_string", Item::Table(parts)) => return Ok(self.write_verbatim(parts)),
            ("map" | "set", Item::Table(table)) => {
                let mut len = 0;
                table.for_each(|_, _| {
                    len += 1;
                    meter::spend(4)
                })?;
                let is_map = field == "map";
                if is_map {
                    self.out.map(len)
                } else {
                    self.out.set(len)
                }
                table.for_each(|key, value| {
                    self.write(key, depth)?;
                    if is_map { self.write(value, depth) } else { Ok(()) }
                })?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn write_verbatim(&mut self, parts: Table<'_>) -> bool {
        parts.get(Key::Name("format"), |format| {
            parts.get(Key::Name("string"), |text| {
                let (Item::String(format), Item::String(text)) = (format, text) else { return false };
                self.out.verbatim(std::array::from_fn(|index| *format.get(index).unwrap_or(&b' ')), text);
                true
            })
        })
    }
}

/// What does not fit becomes the lowest integer, as in Redis on x86.
fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

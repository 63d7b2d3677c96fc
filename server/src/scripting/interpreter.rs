//! Compiles and runs scripts. Each thread has its own Lua state, which keeps what it has compiled.

use std::cell::Cell;
use std::time::Duration;

use foldhash::HashMap;
use mlua::{Function, HookTriggers, Lua, LuaOptions, LuaString, RegistryKey, StdLib, VmState};

use super::convert::{self, ResultWriter};
use super::libraries;
use super::meter::{self, Budget, Metering, Stop};
use super::script::{Digest, Script};
use super::stack::{self, Answer, Ending, Item, Key, Stack};
use crate::resp::{Args, Reply, Requests};

/// Few, because one instruction can work through a whole string or table.
const INSTRUCTIONS_PER_CHECK: u32 = 64;
/// An interpreter that is left with more is replaced. That bounds its compiled scripts as well.
const KEPT_BYTES: usize = 4 << 20;

/// The server, as a script sees it.
pub(crate) trait Host {
    /// Where the replies of commands pass through, and where that of the script goes.
    fn out(&mut self) -> &mut Reply;

    /// Runs a command, and appends its reply or its error to [`out`](Self::out).
    fn execute(&mut self, request: Args<'_>) -> Result<(), Stop>;

    /// Hears how long the script ran, unless that was too short to be measured.
    fn note_time(&mut self, time: Duration);
}

pub(crate) enum Error {
    /// The script does not compile, or raised an error. This is the text of the reply.
    Script(Vec<u8>),
    Stopped(Stop),
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

/// Tells whether the script compiles.
pub(crate) fn compile(script: &Script, budget: Budget) -> Result<(), Error> {
    with_interpreter(budget, |interpreter, memory_limit| interpreter.compile(script, memory_limit))
}

/// Runs the script, and appends its result to the host's replies.
pub(crate) fn run(
    script: &Script,
    keys: Args<'_>,
    args: Args<'_>,
    budget: Budget,
    host: &mut dyn Host,
) -> Result<(), Error> {
    with_interpreter(budget, |interpreter, memory_limit| {
        interpreter.compile(script, memory_limit)?;
        let result = interpreter.run(script, [("KEYS", keys), ("ARGV", args)], memory_limit, host);
        host.note_time(meter::time_at_last_check());
        result
    })
}

thread_local! {
    /// Empty while a script runs, so that a panic leaves no damaged state behind.
    static IDLE: Cell<Option<Box<Interpreter>>> = const { Cell::new(None) };
}

/// `job` is also given the size that Lua's heap may reach.
fn with_interpreter(
    budget: Budget,
    job: impl FnOnce(&mut Interpreter, usize) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut interpreter = IDLE.take().unwrap_or_else(|| Box::new(Interpreter::new().expect("the sandbox loads")));
    let metering = Metering::start(budget);
    let memory_limit = interpreter.lua.used_memory().saturating_add(metering.memory());
    let result = job(&mut interpreter, memory_limit);
    let result = meter::status().map_err(Error::from).and(result);
    drop(metering);
    if result.is_err() {
        // It may have ended while compiling, with the collector stopped.
        interpreter.lua.gc_restart();
    }
    if interpreter.lua.used_memory() + interpreter.request.size() <= KEPT_BYTES {
        IDLE.set(Some(interpreter));
    }
    result
}

struct Interpreter {
    compiled: HashMap<Digest, RegistryKey>,
    /// These three come from `sandbox.lua`.
    compiler: Function,
    error_handler: RegistryKey,
    globals: RegistryKey,
    /// The command that the script is calling.
    request: Requests,
    lua: Lua,
}

impl Interpreter {
    fn new() -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::OS, LuaOptions::new())?;
        let native = libraries::install(&lua)?;
        let sandbox = lua.load(include_str!("sandbox.lua")).set_name(libraries::CHUNK_NAME);
        let (compiler, error_handler, globals) = sandbox.call(native)?;
        // Coroutines inherit the hook.
        lua.set_global_hook(HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK), |_, _| {
            meter::check()?;
            Ok(VmState::Continue)
        })?;
        Ok(Self { compiled: HashMap::default(), compiler, error_handler, globals, request: Requests::default(), lua })
    }

    fn compile(&mut self, script: &Script, memory_limit: usize) -> Result<(), Error> {
        if self.compiled.contains_key(&script.digest) {
            return Ok(());
        }
        stack::set_memory_limit(&self.lua, memory_limit);
        let result = self.compiler.call((LuaString::wrap(&script.code), "@user_script"));
        stack::set_memory_limit(&self.lua, 0);
        let compiled = result.and_then(|(function, message): (Option<Function>, Option<LuaString>)| {
            Ok((function.map(|function| self.lua.create_registry_value(function)).transpose()?, message))
        });
        match compiled {
            Ok((Some(function), _)) => _ = self.compiled.insert(script.digest, function),
            Ok((None, Some(message))) => {
                let lead = b"ERR Error compiling script (new function): ";
                return Err(Error::Script([&lead[..], &message.as_bytes()].concat()));
            }
            // The compiler returns its errors, so this is a stop, or else a lack of memory.
            _ => return Err(meter::stop(Stop::Memory).into()),
        }
        Ok(())
    }

    fn run(
        &mut self,
        script: &Script,
        lists: [(&str, Args<'_>); 2],
        memory_limit: usize,
        host: &mut dyn Host,
    ) -> Result<(), Error> {
        libraries::reset();
        let mut stack = Stack::of(&mut self.lua, memory_limit);
        stack.push_registered(&self.globals);
        for (name, words) in lists {
            meter::fit(words.byte_len())?;
            stack.push_table(words.len());
            for (index, word) in (1..).zip(words.iter()) {
                meter::spend(8)?;
                stack.push(Item::String(word));
                stack.set(Key::Index(index));
                if stack.is_over_limit() {
                    return Err(meter::stop(Stop::Memory).into());
                }
            }
            stack.set(Key::Name(name));
        }
        stack.push_registered(&self.error_handler);
        stack.push_registered(&self.compiled[&script.digest]);
        let ending = stack.run(&mut |stack| {
            call_command(stack, &mut self.request, host).unwrap_or_else(|reason| {
                meter::stop(reason);
                Answer::Stopped
            })
        });
        match ending {
            Ending::Returned(result) => Ok(ResultWriter::new(host.out(), libraries::protocol()).write(result, 0)?),
            Ending::Raised(error) => Err(Error::Script(describe(error, script))),
            Ending::OutOfMemory => Err(meter::stop(Stop::Memory).into()),
        }
    }
}

fn call_command(stack: &mut Stack<'_>, request: &mut Requests, host: &mut dyn Host) -> Result<Answer, Stop> {
    meter::status()?;
    // A light command is held to the cost that it announces, but a heavy one can take any time.
    if !meter::is_light() {
        meter::check()?;
    }
    let checked = convert::read_request(stack, request)?;
    stack.clear();
    if let Err(text) = checked {
        convert::push_wrapped(stack, "err", Item::String(text.as_bytes()));
        return Ok(Answer::Error);
    }
    let (mark, client_protocol) = (host.out().mark(), host.out().protocol);
    host.out().protocol = libraries::protocol();
    let answer = host.execute(request.get(0)).and_then(|()| {
        let mut reply = host.out().since(mark);
        let answer = if reply.starts_with(b"-") { Answer::Error } else { Answer::Reply };
        meter::fit(reply.len())?;
        convert::push_reply(stack, &mut reply)?;
        Ok(answer)
    });
    host.out().protocol = client_protocol;
    host.out().rewind(mark);
    answer
}

/// The reply for an error, from the message and the position that the error handler found.
fn describe(error: Item<'_>, script: &Script) -> Vec<u8> {
    let text = |item: Item<'_>| if let Item::String(text) = item { text.to_vec() } else { Vec::new() };
    let (message, position) = match error {
        Item::Table(parts) => (parts.get(Key::Index(1), text), parts.get(Key::Index(2), text)),
        // The handler itself failed.
        _ => ([b"ERR ", &text(error)[..]].concat(), Vec::new()),
    };
    [message, format!(" script: {}", script.digest).into(), position].concat()
}

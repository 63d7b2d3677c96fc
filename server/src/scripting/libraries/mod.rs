//! The functions that scripts call and that are written in Rust.
//!
//! Lua's hook and memory limit do not reach into them, so each loop spends steps on the meter, and
//! each buffer that can outgrow its input is fitted to it.

mod bit;
mod json_decode;
mod json_encode;
mod matcher;
mod msgpack;
mod native;
mod patterns;
mod random;
mod structs;

use std::cell::Cell;
use std::time::Duration;

use mlua::{Lua, LuaString, Result, Table, Value};

pub(super) use self::native::CHUNK_NAME;
use self::native::Library;
use super::meter::{self, Stop};
use super::script::Digest;
use super::stack;
use crate::resp::Protocol;

const MAX_LOGGED_LEN: usize = 1024;
/// A generous time for Lua to move one item of a table.
const MOVE_TIME: Duration = Duration::from_nanos(25);

thread_local! {
    static PROTOCOL: Cell<Protocol> = const { Cell::new(Protocol::Resp2) };
}

/// The protocol in which the running script gets the replies of its commands.
pub(super) fn protocol() -> Protocol {
    PROTOCOL.get()
}

/// Forgets all that an earlier script chose.
pub(super) fn reset() {
    PROTOCOL.set(Protocol::Resp2);
    random::reset();
}

/// Adds the libraries to Lua's own globals, and returns the functions that only `sandbox.lua` calls.
pub(super) fn install(lua: &Lua) -> Result<Table> {
    bit::install(&Library::global(lua, "bit")?)?;
    msgpack::install(&Library::global(lua, "cmsgpack")?)?;
    random::install(&Library::global(lua, "math")?)?;
    structs::install(&Library::global(lua, "struct")?)?;

    let cjson = Library::global(lua, "cjson")?;
    cjson.add("encode", json_encode::encode)?;
    cjson.add("decode", json_decode::decode)?;
    cjson.table.set("null", Value::NULL)?;

    let string = Library::global(lua, "string")?;
    string.add("find", patterns::find)?;
    string.add("match", patterns::first_match)?;

    let redis = Library::global(lua, "redis")?;
    redis.table.set("call", stack::command_function::<true>(lua)?)?;
    redis.table.set("pcall", stack::command_function::<false>(lua)?)?;

    let private = Library::global(lua, "native")?;
    private.table.set("tonumber", stack::to_number_function(lua)?)?;
    private.table.set("globals", native::roomy_table(lua)?)?;
    private.add("check", |_, ()| Ok(meter::check()?))?;
    private.add("afford", |_, moves: u32| Ok(meter::afford(MOVE_TIME * moves)?))?;
    private.add("is_stopped", |_, ()| Ok(meter::status().is_err()))?;
    private.add("out_of_memory", |_, ()| Err::<(), _>(meter::stop(Stop::Memory).into()))?;
    private.add("describe", native::describe)?;
    private.add("where", |lua, ()| Ok(native::position(lua).unzip()))?;
    private.add("next_match", patterns::next_match)?;
    private.add("log", log)?;
    private.add("sha1hex", |lua, text: LuaString| {
        meter::spend(text.as_bytes().len())?;
        lua.create_string(Digest::of(&text.as_bytes()))
    })?;
    private.add("use_resp3", |_, resp3: bool| {
        PROTOCOL.set(if resp3 { Protocol::Resp3 } else { Protocol::Resp2 });
        Ok(())
    })?;
    Ok(private.table)
}

fn log(_: &Lua, (level, text): (f64, LuaString)) -> Result<()> {
    let text = text.as_bytes();
    let text = text[..text.len().min(MAX_LOGGED_LEN)].escape_ascii();
    macro_rules! log_at {
        ($level:expr) => {
            if tracing::enabled!($level) {
                // Light work may run twice, and the line must appear once.
                if meter::is_light() {
                    return Err(meter::stop(Stop::Heavy).into());
                }
                tracing::event!($level, "a script says: {text}");
            }
        };
    }
    match level as u8 {
        0 | 1 => log_at!(tracing::Level::DEBUG),
        2 => log_at!(tracing::Level::INFO),
        _ => log_at!(tracing::Level::WARN),
    }
    Ok(())
}

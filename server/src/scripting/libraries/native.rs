//! What the libraries share: adding a function, raising an error, and building a string.

use mlua::{Error, FromLuaMulti, IntoLuaMulti, Lua, Result, Table, Value};

use crate::scripting::meter::{self, Stop};

/// The name that Lua knows `sandbox.lua` by.
pub(crate) const CHUNK_NAME: &str = "=sandbox";

/// The most results that Lua takes from one call.
pub(super) const MAX_RESULTS: usize = 7900;

pub(super) struct Library<'a> {
    lua: &'a Lua,
    pub table: Table,
}

impl<'a> Library<'a> {
    /// The global table of this name, which is made if there is none.
    pub fn global(lua: &'a Lua, name: &str) -> Result<Self> {
        let table = lua.globals().get::<Option<Table>>(name)?.map_or_else(|| roomy_table(lua), Ok)?;
        lua.globals().set(name, &table)?;
        Ok(Self { lua, table })
    }

    /// As in Lua's own functions, an error starts with the position of the call.
    pub fn add<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        name: &str,
        function: impl Fn(&Lua, A) -> Result<R> + 'static,
    ) -> Result<()> {
        let located = move |lua: &Lua, args| function(lua, args).map_err(|error| locate(lua, error));
        self.table.set(name, self.lua.create_function(located)?)
    }
}

/// A table in which a few dozen names seldom collide, as scripts look them up all the time.
pub(super) fn roomy_table(lua: &Lua) -> Result<Table> {
    lua.create_table_with_capacity(0, 128)
}

fn locate(lua: &Lua, error: Error) -> Error {
    match (error, position(lua)) {
        (Error::RuntimeError(message), Some((_, prefix))) => Error::runtime(prefix + &message),
        (error, _) => error,
    }
}

/// The line that the script itself has reached, in the forms `@user_script:1` and `user_script:1: `.
pub(super) fn position(lua: &Lua) -> Option<(String, String)> {
    const MAX_SANDBOX_FRAMES: usize = 16;
    (1..MAX_SANDBOX_FRAMES).find_map(|level| {
        lua.inspect_stack(level, |frame| {
            let (names, line) = (frame.source(), frame.current_line()?);
            let (source, short) = (names.source.filter(|source| source != CHUNK_NAME)?, names.short_src?);
            Some((format!("{source}:{line}"), format!("{short}:{line}: ")))
        })?
    })
}

/// `mlua` raises the errors of Rust functions as objects, and scripts expect strings.
pub(super) fn describe(lua: &Lua, raised: Value) -> Result<Value> {
    let Value::Error(error) = raised else { return Ok(raised) };
    let mut cause = &*error;
    while let Error::CallbackError { cause: inner, .. } = cause {
        cause = inner;
    }
    let message = match cause {
        Error::MemoryError(_) => return Err(meter::stop(Stop::Memory).into()),
        Error::RuntimeError(message) => message.clone(),
        other => other.to_string(),
    };
    lua.create_string(message).map(Value::String)
}

pub(super) fn fail<T>(message: impl ToString) -> Result<T> {
    Err(Error::runtime(message.to_string()))
}

/// `mlua` tells whole numbers from others, which Lua 5.1 does not.
pub(super) fn as_number(value: &Value) -> Option<f64> {
    value.as_number().or(value.as_integer().map(|integer| integer as f64))
}

/// The size of a table whose keys are all whole numbers from 1 up.
pub(super) struct ArrayShape {
    pub items: usize,
    pub last_index: usize,
}

pub(super) fn array_shape(table: &Table) -> Result<Option<ArrayShape>> {
    let mut shape = ArrayShape { items: 0, last_index: 0 };
    for pair in table.pairs::<Value, Value>() {
        meter::spend(16)?;
        let Some(index @ 1..) = pair?.0.as_usize() else { return Ok(None) };
        shape = ArrayShape { items: shape.items + 1, last_index: shape.last_index.max(index) };
    }
    Ok(Some(shape))
}

/// A string being built, within the script's limits.
#[derive(Default)]
pub(super) struct Text(pub Vec<u8>);

impl Text {
    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        meter::spend(1 + bytes.len() / 16)?;
        meter::fit(self.0.len() + bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

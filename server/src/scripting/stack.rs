//! Runs a script, and passes values to and from it, on Lua's own stack.
//!
//! Every call of a script and of a command comes this way. `mlua`'s safe API would guard each value
//! with a `setjmp` and give it a handle, which costs more than the commands themselves.
//!
//! Lua raises errors with `longjmp`, which must not pass over Rust's destructors. No call here can
//! raise one: all access is raw, so no metamethod runs; scripts cannot make finalizers; and the memory
//! limit is lifted before anything is allocated.

#![allow(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::{mem, ptr, slice};

use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, RegistryKey};

use crate::resp::number;

/// A value that stays on the stack for `'a`.
#[derive(Clone, Copy)]
pub(super) enum Item<'a> {
    Nil,
    Boolean(bool),
    Number(f64),
    String(&'a [u8]),
    Table(Table<'a>),
    Other,
}

/// # Safety
/// `index` counts from the bottom of the running function's stack, and its slot stays as it is for `'a`.
#[inline]
unsafe fn item<'a>(state: *mut lua_State, index: c_int) -> Item<'a> {
    // SAFETY: each read suits the slot's type, so converts nothing. Lua never moves a live string.
    unsafe {
        match ffi::lua_type(state, index) {
            ffi::LUA_TNIL => Item::Nil,
            ffi::LUA_TBOOLEAN => Item::Boolean(ffi::lua_toboolean(state, index) != 0),
            ffi::LUA_TNUMBER => Item::Number(ffi::lua_tonumber(state, index)),
            ffi::LUA_TSTRING => {
                let mut len = 0;
                let start = ffi::lua_tolstring(state, index, &mut len);
                Item::String(slice::from_raw_parts(start.cast(), len))
            }
            ffi::LUA_TTABLE => Item::Table(Table { state, index, slot: PhantomData }),
            _ => Item::Other,
        }
    }
}

/// Makes room for two more values, and gives the index of the top one so far.
///
/// # Safety
/// `state` is running Rust code, with the memory limit off.
#[inline]
unsafe fn make_room(state: *mut lua_State) -> c_int {
    // SAFETY: the caller's contract.
    unsafe {
        assert!(ffi::lua_checkstack(state, 2) != 0, "nesting is limited far below the size of Lua's stack");
        ffi::lua_gettop(state)
    }
}

/// # Safety
/// There is room on the stack, and the memory limit is off.
#[inline]
unsafe fn push_string(state: *mut lua_State, bytes: &[u8]) {
    // C wants a valid pointer even for no bytes.
    let start = if bytes.is_empty() { c"".as_ptr() } else { bytes.as_ptr().cast() };
    // SAFETY: the caller's contract, and Lua copies the bytes.
    unsafe { ffi::lua_pushlstring_(state, start, bytes.len()) }
}

/// A table to read. Each method lends what it finds to a closure, and then takes it off the stack.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    state: *mut lua_State,
    index: c_int,
    slot: PhantomData<&'a ()>,
}

impl Table<'_> {
    pub fn get<R>(self, key: Key<'_>, read: impl FnOnce(Item<'_>) -> R) -> R {
        // SAFETY: the slot holds a table, and `read` can only push above the value and pop again.
        unsafe {
            let top = make_room(self.state);
            match key {
                Key::Index(index) => ffi::lua_pushnumber(self.state, index as f64),
                Key::Name(name) => push_string(self.state, name.as_bytes()),
            }
            ffi::lua_rawget_(self.state, self.index);
            let result = read(item(self.state, top + 1));
            ffi::lua_settop(self.state, top);
            result
        }
    }

    pub fn for_each<E>(self, mut read: impl FnMut(Item<'_>, Item<'_>) -> Result<(), E>) -> Result<(), E> {
        // SAFETY: as in `get`. Nothing changes the table meanwhile, so `lua_next` finds its last key.
        unsafe {
            let (top, mut result) = (make_room(self.state), Ok(()));
            ffi::lua_pushnil(self.state);
            while result.is_ok() && ffi::lua_next(self.state, self.index) != 0 {
                result = read(item(self.state, top + 1), item(self.state, top + 2));
                ffi::lua_settop(self.state, top + 1);
            }
            ffi::lua_settop(self.state, top);
            result
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    Index(usize),
    Name(&'a str),
}

/// The stack of a Rust function that Lua has called, or of the caller of a script.
pub(super) struct Stack<'a> {
    state: *mut lua_State,
    len: c_int,
    lua: &'a Lua,
    memory_limit: usize,
    /// The limit is lifted only when something is allocated, which most commands' replies spare.
    is_limited: bool,
}

impl Stack<'_> {
    /// The values from the bottom up. Tables are opaque, as reading one may need memory.
    pub fn items(&self) -> impl ExactSizeIterator<Item = Item<'_>> {
        // SAFETY: the indexes are in use, and only a mutable borrow can change their slots.
        let items = (1..self.len + 1).map(|index| unsafe { item(self.state, index) });
        items.map(|item| if let Item::Table(_) = item { Item::Other } else { item })
    }

    pub fn clear(&mut self) {
        self.len = 0;
        // SAFETY: no item is borrowed.
        unsafe { ffi::lua_settop(self.state, 0) }
    }

    /// Whether pushes have taken more memory than the script may have.
    pub fn is_over_limit(&self) -> bool {
        !self.is_limited && self.lua.used_memory() > self.memory_limit
    }

    #[inline]
    fn set_limited(&mut self, is_limited: bool) {
        if mem::replace(&mut self.is_limited, is_limited) != is_limited {
            set_memory_limit(self.lua, if is_limited { self.memory_limit } else { 0 });
        }
    }

    /// Comes before each push.
    #[inline]
    fn grow(&mut self, allocates: bool) {
        self.len += 1;
        let needs_room = self.len > ffi::LUA_MINSTACK;
        if allocates || needs_room {
            self.set_limited(false);
        }
        if needs_room {
            // SAFETY: the limit has just been lifted.
            unsafe { make_room(self.state) };
        }
    }

    /// Pushes a value that is not a table.
    #[inline]
    pub fn push(&mut self, value: Item<'_>) {
        self.grow(matches!(value, Item::String(_)));
        // SAFETY: there is room, and Lua copies a string.
        unsafe {
            match value {
                Item::Boolean(value) => ffi::lua_pushboolean(self.state, value.into()),
                Item::Number(value) => ffi::lua_pushnumber(self.state, value),
                Item::String(value) => push_string(self.state, value),
                Item::Nil | Item::Table(_) | Item::Other => ffi::lua_pushnil(self.state),
            }
        }
    }

    /// Pushes a new table, with room for so many items.
    pub fn push_table(&mut self, items: usize) {
        self.grow(true);
        // SAFETY: there is room, and the size is one that Lua accepts.
        unsafe { ffi::lua_createtable(self.state, items.min(1 << 16) as c_int, 0) }
    }

    pub fn push_registered(&mut self, key: &RegistryKey) {
        self.grow(false);
        // SAFETY: there is room, and the registry is a table.
        unsafe { ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, key.id()) }
    }

    /// Moves the top value into the table beneath it.
    #[inline]
    pub fn set(&mut self, key: Key<'_>) {
        let table = self.len - 1;
        self.set_limited(false);
        // SAFETY: both slots are checked, and the key is neither nil nor NaN.
        unsafe {
            assert!(table > 0 && ffi::lua_type(self.state, table) == ffi::LUA_TTABLE);
            match key {
                Key::Index(index) => ffi::lua_rawseti_(self.state, table, index as c_int),
                Key::Name(name) => {
                    self.push(Item::String(name.as_bytes()));
                    ffi::lua_insert(self.state, -2);
                    ffi::lua_rawset(self.state, table);
                }
            }
        }
        self.len = table;
    }
}

/// What became of a command. In each case, the top of the stack is the value to pass on.
pub(super) enum Answer {
    Reply,
    /// `redis.call` raises it, and `redis.pcall` returns it.
    Error,
    /// Both raise it.
    Stopped,
}

/// What became of a script.
pub(super) enum Ending<'a> {
    Returned(Item<'a>),
    /// The result of the error handler.
    Raised(Item<'a>),
    OutOfMemory,
}

/// What a running script's commands need.
struct Frame<'a> {
    lua: &'a Lua,
    memory_limit: usize,
    command: &'a mut dyn FnMut(&mut Stack<'_>) -> Answer,
    /// A panic must not unwind through C, so it waits here.
    panic: Option<Box<dyn Any + Send>>,
}

thread_local! {
    static FRAME: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
}

/// Zero is no limit.
pub(super) fn set_memory_limit(lua: &Lua, limit: usize) {
    lua.set_memory_limit(limit).expect("the state uses mlua's allocator");
}

impl<'a> Stack<'a> {
    /// The empty stack of an interpreter that is running nothing.
    pub fn of(lua: &'a mut Lua, memory_limit: usize) -> Self {
        let mut stack = Self { state: lua.state(), len: 0, lua, memory_limit, is_limited: true };
        stack.set_limited(false);
        stack.clear();
        stack
    }

    /// Calls the function on top, with the error handler beneath it. `command` is given the arguments
    /// of each `redis.call` and `redis.pcall`.
    pub fn run(&mut self, command: &mut dyn FnMut(&mut Stack<'_>) -> Answer) -> Ending<'_> {
        let top = self.len;
        assert!(top >= 2 && FRAME.get().is_null());
        let mut frame = Frame { lua: self.lua, memory_limit: self.memory_limit, command, panic: None };
        self.set_limited(true);
        FRAME.set((&raw mut frame).cast());
        // SAFETY: both slots are in use, and `lua_pcall` catches every error.
        let status = unsafe { ffi::lua_pcall(self.state, 0, 1, top - 1) };
        FRAME.set(ptr::null_mut());
        self.set_limited(false);
        if let Some(payload) = frame.panic {
            panic::resume_unwind(payload);
        }
        // SAFETY: the result has taken the function's slot, and it borrows the stack.
        let result = unsafe { item(self.state, top) };
        match status {
            ffi::LUA_OK => Ending::Returned(result),
            ffi::LUA_ERRMEM => Ending::OutOfMemory,
            _ => Ending::Raised(result),
        }
    }
}

/// `redis.call` if it `RAISES` errors, and otherwise `redis.pcall`.
pub(super) fn command_function<const RAISES: bool>(lua: &Lua) -> mlua::Result<Function> {
    // SAFETY: the function keeps to Lua's protocol: it returns or raises the top of its stack.
    unsafe { lua.create_c_function(call_command::<RAISES>) }
}

unsafe extern "C-unwind" fn call_command<const RAISES: bool>(state: *mut lua_State) -> c_int {
    // SAFETY: a frame is set only while `run` waits for Lua, and a command cannot call back into Lua.
    let frame = unsafe { FRAME.get().cast::<Frame<'_>>().as_mut() };
    let Some(frame) = frame else { return 0 };
    // SAFETY: Lua has called this function, with room for `LUA_MINSTACK` values.
    let len = unsafe { ffi::lua_gettop(state) };
    match frame.answer(Stack { state, len, lua: frame.lua, memory_limit: frame.memory_limit, is_limited: true }) {
        Answer::Reply => 1,
        Answer::Error if !RAISES => 1,
        // SAFETY: a value is on top, and nothing in this function has a destructor for the jump to skip.
        Answer::Error | Answer::Stopped => unsafe { ffi::lua_error(state) },
    }
}

impl Frame<'_> {
    #[inline]
    fn answer(&mut self, mut stack: Stack<'_>) -> Answer {
        let mut answer = Answer::Stopped;
        if self.panic.is_none() {
            self.panic = panic::catch_unwind(AssertUnwindSafe(|| answer = (self.command)(&mut stack))).err();
        }
        if stack.len == 0 {
            stack.push(Item::Nil);
        }
        stack.set_limited(true);
        answer
    }
}

/// `tonumber`, which most scripts call on most of their arguments. Lua's own runs `strtod` twice.
pub(super) fn to_number_function(lua: &Lua) -> mlua::Result<Function> {
    // SAFETY: the function returns the top of its stack.
    unsafe { lua.create_c_function(to_number) }
}

unsafe extern "C-unwind" fn to_number(state: *mut lua_State) -> c_int {
    // SAFETY: slot 1 is in use, there is room for one more, and there is no destructor for an error to skip.
    unsafe {
        if ffi::lua_gettop(state) == 1
            && let Item::String(text) = item(state, 1)
            && let Some(number) = number::parse_float(text)
        {
            ffi::lua_pushnumber(state, number);
            return 1;
        }
        // Called in this frame, Lua's own sees the same arguments and blames the same line.
        ffi::lua_getglobal_(state, c"tonumber".as_ptr());
        let original = ffi::lua_tocfunction(state, -1);
        ffi::lua_pop(state, 1);
        original.map_or(0, |original| original(state))
    }
}

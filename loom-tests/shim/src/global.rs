//! Statics that are made anew for each execution, on first use, and dropped at its end.
//!
//! One that has atomics must first be used before the race, or loom reports that its creation was not published.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Deref;
use std::ptr;

thread_local!(static GLOBALS: RefCell<Vec<(*const (), *mut dyn Any)>> = const { RefCell::new(Vec::new()) });

pub fn finish() {
    while let Some((_, value)) = GLOBALS.with_borrow_mut(Vec::pop) {
        // SAFETY: `deref` boxed it, and the execution's threads, stores and thread-locals are gone.
        drop(unsafe { Box::from_raw(value) });
    }
    GLOBALS.take();
}

#[macro_export]
macro_rules! global_to_execution {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $init:expr;)+) => {$(
        $(#[$attribute])* $visibility static $name: $crate::sync::Global<$type> = $crate::sync::Global(|| $init);
    )+};
}

pub struct Global<T>(pub fn() -> T);

impl<T: 'static> Deref for Global<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let key = ptr::from_ref(self).cast();
        let found = GLOBALS.with_borrow(|globals| globals.iter().find(|global| global.0 == key).copied());
        let (_, value) = found.unwrap_or_else(|| {
            let global = (key, Box::into_raw(Box::new(self.0()) as Box<dyn Any>));
            GLOBALS.with_borrow_mut(|globals| globals.push(global));
            global
        });
        // SAFETY: it lives until `finish`, which nothing of the execution outlives.
        unsafe { &*value }.downcast_ref().expect("a key has one type")
    }
}

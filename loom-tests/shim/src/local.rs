//! Thread-locals that last until the execution ends, so that their destructors take no part in the race.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::ptr;
use std::rc::Rc;

use crate::execution::me;

struct Local {
    thread: usize,
    key: *const (),
    value: Rc<dyn Any>,
}

thread_local!(static LOCALS: RefCell<Vec<Local>> = const { RefCell::new(Vec::new()) });

pub fn finish() {
    // A destructor may use other locals.
    while !LOCALS.take().is_empty() {}
}

#[macro_export]
macro_rules! local_to_model_thread {
    ($($(#[$attribute:meta])* $visibility:vis static $name:ident: $type:ty = $init:expr);+ $(;)?) => {$(
        $(#[$attribute])* $visibility static $name: $crate::sync::LocalKey<$type> = $crate::sync::LocalKey(|| $init);
    )+};
}

pub struct LocalKey<T>(pub fn() -> T);

impl<T: 'static> LocalKey<T> {
    pub fn with<R>(&'static self, use_value: impl FnOnce(&T) -> R) -> R {
        let (thread, key) = (me(), ptr::from_ref(self).cast());
        let is_ours = |local: &&Local| local.thread == thread && local.key == key;
        let found = LOCALS.with_borrow(|locals| locals.iter().find(is_ours).map(|local| Rc::clone(&local.value)));
        let value = found.unwrap_or_else(|| {
            let value: Rc<dyn Any> = Rc::new(self.0());
            LOCALS.with_borrow_mut(|locals| locals.push(Local { thread, key, value: Rc::clone(&value) }));
            value
        });
        use_value(value.downcast_ref().expect("a key has one type"))
    }

    pub fn try_with<R>(&'static self, use_value: impl FnOnce(&T) -> R) -> Result<R, Infallible> {
        Ok(self.with(use_value))
    }
}

impl<T: Copy + 'static> LocalKey<Cell<T>> {
    pub fn get(&'static self) -> T {
        self.with(Cell::get)
    }

    pub fn set(&'static self, value: T) {
        self.replace(value);
    }

    pub fn replace(&'static self, value: T) -> T {
        self.with(|cell| cell.replace(value))
    }
}

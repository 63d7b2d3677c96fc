//! A per-thread callback before each atomic step, for tests that inject
//! yields or freeze a thread. Built only with `--cfg zstore_hooks`.

use std::cell::{Cell, RefCell};
use std::sync::atomic;

thread_local! {
    static HOOK: RefCell<Option<Box<dyn FnMut()>>> = const { RefCell::new(None) };
    pub(super) static HASH_SEED: Cell<Option<u64>> = const { Cell::new(None) };
    pub(crate) static HAS_JANITOR: Cell<bool> = const { Cell::new(true) };
}

/// Sets or clears this thread's callback.
pub fn set(hook: Option<Box<dyn FnMut()>>) {
    HOOK.set(hook);
}

/// Makes the stores that this thread creates hash alike, so that a run can be repeated step for step.
pub fn fix_hash_seed(seed: u64) {
    HASH_SEED.set(Some(seed));
}

/// Keeps the janitor away from the stores that this thread creates, so that they stay as a test has set them up.
pub fn dismiss_janitor() {
    HAS_JANITOR.set(false);
}

fn step() {
    // Steps taken by the hook itself, or while the thread exits, are not reported.
    let _ = HOOK.try_with(|hook| {
        if let Ok(Some(hook)) = hook.try_borrow_mut().as_deref_mut() {
            hook();
        }
    });
}

/// An atomic that reports each use.
#[doc(hidden)]
#[derive(Default)]
#[repr(transparent)]
pub struct Hooked<A>(A);

impl<A> std::ops::Deref for Hooked<A> {
    type Target = A;

    fn deref(&self) -> &A {
        step();
        &self.0
    }
}

macro_rules! hooked {
    ($name:ident $(<$generic:ident>)?, $value:ty) => {
        pub(crate) type $name$(<$generic>)? = Hooked<atomic::$name$(<$generic>)?>;

        impl$(<$generic>)? $name$(<$generic>)? {
            pub(crate) const fn new(value: $value) -> Self {
                Hooked(atomic::$name::new(value))
            }
        }
    };
}

hooked!(AtomicBool, bool);
hooked!(AtomicU32, u32);
hooked!(AtomicU64, u64);
hooked!(AtomicPtr<T>, *mut T);

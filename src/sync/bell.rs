//! Wakes a background thread without taking a lock.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN};

/// Work that was published by a `SeqCst` write before a ring is seen after the wait that it ends.
pub struct Bell(AtomicBool);

impl Bell {
    pub(crate) const fn new() -> Self {
        Bell(AtomicBool::new(false))
    }

    /// Costs one load if the bell has been rung since the last wait.
    #[inline]
    pub(crate) fn ring(&self) {
        if !self.0.load(SeqCst) && !self.0.swap(true, SeqCst) {
            // SAFETY: the key is an address of our own.
            unsafe { parking_lot_core::unpark_all(ptr::from_ref(self).addr(), DEFAULT_UNPARK_TOKEN) };
        }
    }

    /// Returns once the bell has been rung since the last wait, or after `timeout`. One thread waits at a time.
    pub(crate) fn wait(&self, timeout: Option<Duration>) {
        let (key, is_silent) = (ptr::from_ref(self).addr(), || !self.0.load(SeqCst));
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        // SAFETY: the key is an address of our own, and the callbacks neither panic nor park.
        unsafe { parking_lot_core::park(key, is_silent, || (), |_, _| (), DEFAULT_PARK_TOKEN, deadline) };
        self.0.swap(false, SeqCst);
        std::sync::atomic::fence(SeqCst);
    }
}

//! A shared value that pinned threads read without touching its count.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;

use triomphe::{Arc, ArcBorrow};

use super::{Garbage, Guard};
use crate::sync::AtomicPtr;
use crate::sync::Ordering::{Acquire, SeqCst};

pub struct AtomicArc<T>(AtomicPtr<T>, PhantomData<Arc<T>>);

fn into_raw<T>(value: Option<Arc<T>>) -> *mut T {
    value.map_or(ptr::null_mut(), |value| Arc::into_raw(value).cast_mut())
}

// SeqCst publishes the value, and lets a thread that changes this and then looks elsewhere rely on the order.
impl<T: Send + Sync + 'static> AtomicArc<T> {
    pub fn new(value: Option<Arc<T>>) -> Self {
        AtomicArc(AtomicPtr::new(into_raw(value)), PhantomData)
    }

    #[inline]
    pub fn load<'g>(&'g self, _: &'g Guard) -> Option<ArcBorrow<'g, T>> {
        let value = self.0.load(SeqCst);
        // SAFETY: our reference is given up only after a grace period, or when `self` is dropped.
        (!value.is_null()).then(|| unsafe { ArcBorrow::from_ptr(value) })
    }

    /// Retires the old value, which is about `bytes` large.
    pub fn replace(&self, value: Option<Arc<T>>, bytes: usize, guard: &Guard) {
        let old = self.0.swap(into_raw(value), SeqCst);
        if !old.is_null() {
            // SAFETY: the swap made this reference ours.
            guard.retire(Garbage::of(unsafe { Arc::from_raw(old) }), bytes);
        }
    }
}

impl<T> Drop for AtomicArc<T> {
    fn drop(&mut self) {
        let value = self.0.load(Acquire);
        // SAFETY: the reference is ours.
        drop((!value.is_null()).then(|| unsafe { Arc::from_raw(value) }));
    }
}

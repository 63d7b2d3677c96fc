//! A lock-free pile of items, which are added one by one and taken all at once.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;

use super::AtomicPtr;
use super::Ordering::{Acquire, Relaxed, SeqCst};

pub(crate) struct Inbox<T>(AtomicPtr<Node<T>>, PhantomData<T>);

struct Node<T> {
    item: T,
    below: *mut Node<T>,
}

// SAFETY: items are handed from thread to thread, and never shared.
unsafe impl<T: Send> Sync for Inbox<T> {}

// The SeqCst exchanges publish the nodes, and let a thread that adds and then looks elsewhere rely on the order.
impl<T> Inbox<T> {
    #[cfg(not(zstore_loom))]
    pub(crate) const fn new() -> Self {
        Inbox(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    #[cfg(zstore_loom)]
    pub(crate) fn new() -> Self {
        Inbox(AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    pub(crate) fn push(&self, item: T) {
        let node = Box::into_raw(Box::new(Node { item, below: ptr::null_mut() }));
        let _ = self.0.fetch_update(SeqCst, Relaxed, |top| {
            // SAFETY: the node is ours until the exchange succeeds.
            unsafe { (*node).below = top };
            Some(node)
        });
        super::fence_after_update();
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.load(SeqCst).is_null()
    }

    /// Newest first.
    pub(crate) fn take_all(&self) -> Vec<T> {
        let mut items = Vec::new();
        let mut top = if self.is_empty() { ptr::null_mut() } else { self.0.swap(ptr::null_mut(), Acquire) };
        while !top.is_null() {
            // SAFETY: the swap made the whole pile ours.
            let node = unsafe { Box::from_raw(top) };
            items.push(node.item);
            top = node.below;
        }
        items
    }
}

impl<T> Drop for Inbox<T> {
    fn drop(&mut self) {
        self.take_all();
    }
}

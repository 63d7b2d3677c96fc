//! Allocations that wait to be freed.
#![allow(unsafe_code)]

/// An allocation that no new call can reach. Dropping this frees it.
pub struct Garbage {
    object: *mut (),
    free: unsafe fn(*mut ()),
}

// SAFETY: the constructors require that any thread may free the object.
unsafe impl Send for Garbage {}

impl Garbage {
    /// # Safety
    /// Once every current pin has ended, any thread may call `free(object)`, once.
    #[inline]
    pub unsafe fn new(object: *mut (), free: unsafe fn(*mut ())) -> Self {
        Garbage { object, free }
    }

    /// Garbage that drops `value`.
    pub fn of<T: Send + 'static>(value: T) -> Self {
        unsafe fn free<T>(object: *mut ()) {
            // SAFETY: `of` boxed it.
            drop(unsafe { Box::from_raw(object.cast::<T>()) });
        }
        Garbage { object: Box::into_raw(Box::new(value)).cast(), free: free::<T> }
    }
}

impl Drop for Garbage {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: garbage is dropped only after a grace period.
        unsafe { (self.free)(self.object) }
    }
}

/// Garbage that is freed together.
#[derive(Default)]
pub struct Batch {
    pub garbage: Vec<Garbage>,
    pub bytes: usize,
}

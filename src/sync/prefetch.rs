//! Cache prefetch hints. They do nothing on processors other than x86-64 and AArch64.
#![allow(unsafe_code)]

const CACHE_LINE: usize = 64;

/// Starts loading the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults and changes no register.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Starts loading `len` bytes from `start`.
#[inline(always)]
pub(crate) fn prefetch_bytes<T>(start: *const T, len: usize) {
    // A count that depends on the length alone is unrolled for a constant one, and otherwise predicts better.
    for line in 0..len.div_ceil(CACHE_LINE) {
        prefetch(start.cast::<u8>().wrapping_add(line * CACHE_LINE));
    }
    prefetch(start.cast::<u8>().wrapping_add(len.saturating_sub(1)));
}

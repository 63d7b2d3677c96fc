//! Stand-ins for the C library's file calls. The linker prefers them, so the store's own calls come here.
//!
//! They concern the whole process, so a test that changes them needs its own.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Sync,
    Allocate,
    Write { len: usize },
    Truncate,
    Remove,
}

pub enum Answer {
    /// Lets the system do it.
    Proceed,
    /// Reports success and does nothing.
    Pretend,
    Fail(c_int),
}

type Observer = Box<dyn Fn(Call, &Path) -> Answer + Send + Sync>;

static OBSERVER: OnceLock<Observer> = OnceLock::new();
static IS_BTRFS: AtomicBool = AtomicBool::new(false);

/// Asks `observer` before each call.
pub fn intercept(observer: impl Fn(Call, &Path) -> Answer + Send + Sync + 'static) {
    assert!(OBSERVER.set(Box::new(observer)).is_ok(), "the process has an observer already");
}

/// Makes every filesystem look like one on which the log is not mapped.
pub fn pose_as_btrfs() {
    IS_BTRFS.store(true, SeqCst);
}

fn path_of(file: c_int) -> PathBuf {
    fs::read_link(format!("/proc/self/fd/{file}")).unwrap()
}

fn answer(call: Call, path: impl FnOnce() -> PathBuf, proceed: impl FnOnce() -> libc::c_long) -> libc::c_long {
    match OBSERVER.get().map_or(Answer::Proceed, |observer| observer(call, &path())) {
        Answer::Proceed => proceed(),
        Answer::Pretend => 0,
        Answer::Fail(code) => {
            // SAFETY: it points to this thread's `errno`.
            unsafe { *libc::__errno_location() = code };
            -1
        }
    }
}

macro_rules! stand_in {
    ($name:ident($($argument:ident: $kind:ty),*) -> $result:ty, $call:expr, $path:expr, $number:ident($($passed:expr),*)) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> $result {
            // SAFETY: the caller keeps the C function's contract, which is the system call's.
            unsafe { answer($call, || $path, || libc::syscall(libc::$number, $($passed),*)) as $result }
        }
    };
}

stand_in!(fsync(file: c_int) -> c_int, Call::Sync, path_of(file), SYS_fsync(file));
stand_in!(fdatasync(file: c_int) -> c_int, Call::Sync, path_of(file), SYS_fdatasync(file));
stand_in!(ftruncate64(file: c_int, len: i64) -> c_int, Call::Truncate, path_of(file), SYS_ftruncate(file, len));
stand_in!(
    fallocate(file: c_int, mode: c_int, at: i64, len: i64) -> c_int,
    Call::Allocate, path_of(file), SYS_fallocate(file, mode, at, len)
);
stand_in!(
    pwrite64(file: c_int, bytes: *const c_void, len: usize, at: i64) -> isize,
    Call::Write { len }, path_of(file), SYS_pwrite64(file, bytes, len, at)
);
stand_in!(
    unlink(path: *const c_char) -> c_int,
    Call::Remove, CStr::from_ptr(path).to_str().unwrap().into(), SYS_unlinkat(libc::AT_FDCWD, path, 0)
);

#[unsafe(no_mangle)]
unsafe extern "C" fn fstatfs(file: c_int, filesystem: *mut libc::statfs) -> c_int {
    // SAFETY: the caller keeps the C function's contract, which is the system call's.
    unsafe {
        let result = libc::syscall(libc::SYS_fstatfs, file, filesystem) as c_int;
        if IS_BTRFS.load(SeqCst) {
            (*filesystem).f_type = libc::BTRFS_SUPER_MAGIC;
        }
        result
    }
}

/// Dies as by `kill -9`, at this very point.
pub fn kill_self() {
    // SAFETY: it takes no pointers.
    unsafe { libc::raise(libc::SIGKILL) };
}

//! An idle connection holds no buffers. It leaves them with its thread, for whichever is next to
//! need some, so a busy server seldom allocates them and an idle client costs next to nothing.

use std::cell::Cell;
use std::mem;
use std::thread::LocalKey;

use tokio::task::spawn_blocking;

use crate::limits::KEPT_BUFFER_LEN;
use crate::resp::{Reply, RequestReader, Requests};

thread_local! {
    static SPARE_INPUT: Cell<Requests> = Cell::default();
    static SPARE_OUTPUT: Cell<Vec<u8>> = Cell::default();
}

pub(crate) fn borrow_input(input: &mut RequestReader) {
    if let Some(buffer) = input.empty_buffer().filter(|buffer| buffer.capacity() == 0) {
        *buffer = SPARE_INPUT.take();
    }
}

pub(crate) fn borrow_output(output: &mut Reply) {
    if let Some(buffer) = output.empty_buffer().filter(|buffer| buffer.capacity() == 0) {
        *buffer = SPARE_OUTPUT.take();
    }
}

pub(crate) fn release_input(input: &mut RequestReader) {
    if let Some(buffer) = input.empty_buffer() {
        release(buffer.capacity(), buffer, &SPARE_INPUT);
    }
}

pub(crate) fn release_output(output: &mut Reply) {
    if let Some(buffer) = output.empty_buffer() {
        release(buffer.capacity(), buffer, &SPARE_OUTPUT);
    }
}

fn release<T: Default + Send>(capacity: usize, buffer: &mut T, spare: &'static LocalKey<Cell<T>>) {
    let buffer = mem::take(buffer);
    match capacity {
        0 => {}
        1..=KEPT_BUFFER_LEN => spare.set(buffer),
        // Freeing a large one can take too long for an event loop.
        _ => drop(spawn_blocking(|| drop(buffer))),
    }
}

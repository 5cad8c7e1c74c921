//! The process's one read of its console.
//!
//! Such a read cannot be withdrawn. After a cancel the console goes on collecting the line, and then
//! discards it (microsoft/terminal issue 12143). So the read has a thread of its own and is never
//! cancelled. Those who want input wait for that thread, and a line that outlasts them is kept for
//! the next, whatever its object or context.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Condvar, MutexGuard};

use crate::base::mutex::{Mutex, unpoisoned};
use crate::driver::os::{self, threads};

static INPUT: Mutex<Input> = Mutex::new(Input { is_being_read: false, line: None });
static CHANGED: Condvar = Condvar::new();

struct Input {
    is_being_read: bool,
    line: Option<io::Result<Vec<u8>>>,
}

fn lock() -> MutexGuard<'static, Input> {
    INPUT.lock()
}

/// Blocks until `bytes` can be replaced with input, and gives its length. Fails with `Interrupted`
/// once `is_cancelled` has been set and [`notify`] called.
pub(super) fn read(
    console: &File,
    bytes: &mut Vec<u8>,
    is_cancelled: &AtomicBool,
) -> io::Result<usize> {
    let mut input = lock();
    while !is_cancelled.load(SeqCst) {
        if let Some(line) = input.line.take() {
            *bytes = line?;
            return Ok(bytes.len());
        }
        if !input.is_being_read {
            let (console, room) = (console.try_clone()?, bytes.len());
            threads::detach(move || {
                let line = os::handle::read_console(&console, room);
                *lock() = Input { is_being_read: false, line: Some(line) };
                CHANGED.notify_all();
            })?;
            input.is_being_read = true;
        }
        input = unpoisoned(CHANGED.wait(input));
    }
    Err(io::ErrorKind::Interrupted.into())
}

/// Makes each waiting [`read`] look at its flag again.
pub(super) fn notify() {
    // A reader that has seen its flag unset holds the lock until it waits.
    let _input = lock();
    CHANGED.notify_all();
}

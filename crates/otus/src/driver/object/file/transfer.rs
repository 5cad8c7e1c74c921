//! Copying from one file's position to another's inside the kernel.
//!
//! An internal thread borrows both positions for the length of one call, and moves each by the count. So
//! whatever becomes of the future, the two files agree on what has been copied.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

use super::object::Object;
use super::shared::Shared;
use crate::driver::backend::{Driver, Gate};
use crate::driver::object::blocking::Call;
use crate::driver::os::file::File;

/// `None` if either file was in use, and 0 at the end or if the system refuses. An ordinary read and
/// write then find out which, and why.
type Copied = io::Result<Option<usize>>;

/// One step of a copy.
pub(crate) struct Transfer {
    /// The files come back with the result, since the drop of a last hold may run user code.
    call: Call<(Copied, [Arc<Shared>; 2])>,
    /// They keep the files open, and tell of a `cancel`.
    files: [(Object, Gate); 2],
    is_dropped: Arc<AtomicBool>,
}

impl Transfer {
    pub(crate) fn new(from: &Object, to: &Object) -> Option<Self> {
        let can_copy = |object: &Object| object.open_file().is_ok_and(|it| it.can_copy_ranges());
        if !can_copy(from) || !can_copy(to) {
            return None;
        }
        let is_dropped = Arc::new(AtomicBool::new(false));
        let (shared, flag) = ([from, to].map(|it| it.shared().clone()), is_dropped.clone());
        let call = Call::owning(from.core(), move |go| {
            (go.map(|()| copy_range(&shared[0], &shared[1], &flag)), shared)
        });
        Some(Self { call, files: [from, to].map(|it| (it.clone(), it.gate())), is_dropped })
    }

    pub(crate) fn poll(&mut self, cx: &Context<'_>) -> Poll<Copied> {
        self.call.poll(cx).map(|(result, _)| result)
    }

    /// Fails if either file has been cancelled since this step was made.
    pub(crate) fn check_cancels(&self) -> io::Result<()> {
        for (object, gate) in &self.files {
            gate.check_cancels(Some(&object.shared().cancels))?;
        }
        Ok(())
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.is_dropped.store(true, SeqCst);
    }
}

fn copy_range(from: &Shared, to: &Shared, is_dropped: &AtomicBool) -> Option<usize> {
    let (mut from, mut to) = (Loan::new(from)?, Loan::new(to)?);
    // After a drop, the program may have moved either position.
    if is_dropped.load(SeqCst) {
        return None;
    }
    Some(from.file.copy_range(&mut from.offset, &to.file, &mut to.offset))
}

/// A file's position, which no streamed operation can use until this is dropped.
struct Loan<'a> {
    shared: &'a Shared,
    file: Arc<File>,
    key: u32,
    offset: u64,
}

impl<'a> Loan<'a> {
    fn new(shared: &'a Shared) -> Option<Self> {
        let mut state = shared.state.lock();
        let (file, key) = state.open().map(|(file, key)| (file.clone(), key)).ok()?;
        Some(Self { offset: state.streamed.lend()?, shared, file, key })
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.shared.state.lock().streamed.give_back(self.offset);
        // An internal thread must wake nobody.
        Driver::resume_on_runner(&self.shared.core, self.key);
    }
}

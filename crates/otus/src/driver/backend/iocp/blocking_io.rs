//! Requests on handles that a port cannot take, such as a console, an event or a plain pipe.
//!
//! An internal thread makes the blocking call on a duplicate, and then posts the request's packet.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::time::Duration;
use std::{mem, ptr, thread};

use windows_sys::Win32::Foundation::{WAIT_FAILED, WAIT_OBJECT_0};
use windows_sys::Win32::System::IO::{CancelSynchronousIo, OVERLAPPED};
use windows_sys::Win32::System::Threading::{
    CreateEventW, GetCurrentThreadId, INFINITE, OpenThread, SetEvent, THREAD_TERMINATE,
    WaitForMultipleObjects,
};

use super::console;
use super::port::{Port, owned};
use crate::base::lock::Lock;
use crate::driver::os::{self, Descriptor, threads};

pub(super) enum Action {
    Read,
    Write,
    /// Until the handle is signalled.
    Wait,
}

pub(super) struct BlockingIo {
    /// Ends a wait, which is no I/O that could be cancelled.
    stop: Option<OwnedHandle>,
    /// Ends a wait for the console, which is none either.
    is_cancelled: AtomicBool,
    stage: Lock<Stage>,
}

enum Stage {
    Queued,
    Withdrawn,
    /// On this thread, which takes the lock before it goes on to anything else.
    Running(OwnedHandle),
    Done(io::Result<usize>, Vec<u8>),
}

impl BlockingIo {
    /// After a success, `port` will get one packet that names `overlapped`.
    pub(super) fn start(
        action: Action,
        mut bytes: Vec<u8>,
        descriptor: &Descriptor,
        port: &Port,
        overlapped: *mut OVERLAPPED,
    ) -> io::Result<Arc<Self>> {
        let (file, port) = (File::from(descriptor.try_clone()?), port.try_clone()?);
        // SAFETY: the attributes and the name may be null, and a handle that is not null is new.
        let event = || unsafe { owned(CreateEventW(ptr::null(), 1, 0, ptr::null())) };
        let stop = matches!(action, Action::Wait).then(event).transpose()?;
        let blocking =
            Arc::new(Self { stop, is_cancelled: false.into(), stage: Lock::new(Stage::Queued) });
        let (running, packet) = (blocking.clone(), AtomicPtr::new(overlapped));
        threads::detach(move || {
            let result = running.begin().and_then(|()| match action {
                Action::Read => running.read(&file, &mut bytes),
                Action::Write => (&file).write(&bytes),
                Action::Wait => running.wait(&file),
            });
            *running.stage.lock() = Stage::Done(result, bytes);
            drop(file);
            port.post(packet.into_inner());
        })?;
        Ok(blocking)
    }

    fn begin(&self) -> io::Result<()> {
        // SAFETY: the calls take no pointer, and a handle that is not null is new.
        let thread = unsafe { owned(OpenThread(THREAD_TERMINATE, 0, GetCurrentThreadId())) }?;
        match mem::replace(&mut *self.stage.lock(), Stage::Running(thread)) {
            Stage::Withdrawn => Err(io::ErrorKind::Interrupted.into()),
            _ => Ok(()),
        }
    }

    fn read(&self, mut file: &File, bytes: &mut Vec<u8>) -> io::Result<usize> {
        if os::handle::is_console(file) {
            console::read(file, bytes, &self.is_cancelled)
        } else if self.is_cancelled.load(SeqCst) {
            // The cancel may have hit the call that asked, so this could be a console after all.
            Err(io::ErrorKind::Interrupted.into())
        } else {
            file.read(bytes)
        }
    }

    fn wait(&self, watched: &File) -> io::Result<usize> {
        let stop = self.stop.as_ref().expect("a wait has its event");
        let handles = [stop.as_raw_handle(), watched.as_raw_handle()];
        // SAFETY: both handles are open.
        match unsafe { WaitForMultipleObjects(2, handles.as_ptr(), 0, INFINITE) } {
            WAIT_FAILED => Err(io::Error::last_os_error()),
            WAIT_OBJECT_0 => Err(io::ErrorKind::Interrupted.into()),
            _ => Ok(0),
        }
    }

    pub(super) fn cancel(self: &Arc<Self>) {
        self.is_cancelled.store(true, SeqCst);
        console::notify();
        if let Some(stop) = &self.stop {
            // SAFETY: the handle is open.
            unsafe { SetEvent(stop.as_raw_handle()) };
        } else if self.interrupt() {
            // The thread may not have been in its call yet. If no thread can be had to insist, the
            // call ends in its own time.
            let blocking = self.clone();
            _ = threads::detach(move || {
                let mut pause = Duration::from_millis(1);
                while blocking.interrupt() {
                    thread::sleep(pause);
                    pause = Duration::from_secs(1).min(pause * 2);
                }
            });
        }
    }

    /// Returns whether the call may still be going on.
    fn interrupt(&self) -> bool {
        let mut stage = self.stage.lock();
        match &*stage {
            Stage::Queued => *stage = Stage::Withdrawn,
            // SAFETY: the handle is open.
            Stage::Running(thread) => _ = unsafe { CancelSynchronousIo(thread.as_raw_handle()) },
            Stage::Withdrawn | Stage::Done(..) => {}
        }
        matches!(*stage, Stage::Running(_))
    }

    /// The result and the bytes, once the packet has been posted.
    pub(super) fn outcome(&self) -> (io::Result<usize>, Vec<u8>) {
        match mem::replace(&mut *self.stage.lock(), Stage::Withdrawn) {
            Stage::Done(result, bytes) => (result, bytes),
            _ => unreachable!("the packet is posted last"),
        }
    }
}

//! The standard streams, of which a process has one each, however often it asks for them.
//!
//! A context has one source for each, so that all handles share one order of writes and one
//! read-ahead. What standard input has read ahead when it closes is kept for its next source.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::{io, mem, thread};

use bytes::Bytes;

use super::object::Object;
use super::state::Source;
use super::transport::Phase;
use crate::base::mutex::Mutex;
use crate::driver::backend::Core;
use crate::driver::os::pipes;
use crate::driver::stream::Inbox;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standard {
    Input,
    Output,
    Error,
}

/// A stream, and the address of a context.
type Key = (Standard, usize);

static SOURCES: Mutex<Vec<(Key, Weak<Source>)>> = Mutex::new(Vec::new());
static UNREAD_INPUT: Mutex<VecDeque<Bytes>> = Mutex::new(VecDeque::new());

impl Standard {
    pub(crate) fn open(self, core: &Arc<Core>) -> io::Result<Object> {
        let key = (self, Arc::as_ptr(core).addr());
        let mut sources = SOURCES.lock();
        let known = sources.iter().find(|(known, _)| *known == key);
        let object = match known.and_then(|(_, source)| rejoin(source.upgrade()?)) {
            Some(object) => object,
            None => {
                let object = self.open_anew(core)?;
                sources.retain(|(known, source)| *known != key && source.strong_count() > 0);
                sources.push((key, Arc::downgrade(object.source())));
                object
            }
        };
        drop(sources);
        if self == Self::Input {
            let unread = mem::take(&mut *UNREAD_INPUT.lock());
            for bytes in unread.into_iter().rev() {
                object.unread(bytes);
            }
        }
        Ok(object)
    }

    fn open_anew(self, core: &Arc<Core>) -> io::Result<Object> {
        let (descriptor, kind) = match self {
            Self::Input => pipes::share(io::stdin()),
            Self::Output => pipes::share(io::stdout()),
            Self::Error => pipes::share(io::stderr()),
        }?;
        let object = Object::new(core, descriptor, kind)?;
        object.source().lock().status.is_standard_input = self == Self::Input;
        Ok(object)
    }
}

/// Another object for a source that is open, or that is still sending what its last one left.
fn rejoin(source: Arc<Source>) -> Option<Object> {
    loop {
        let mut state = source.lock();
        let is_sending = state.status.phase == Phase::Draining && !state.output.outbox.is_idle();
        if is_sending && let Some(object) = Object::first_again(&source) {
            state.status.phase = Phase::Open;
            return Some(object);
        } else if !state.is_open() {
            return None;
        } else if let Some(object) = Object::another(&source) {
            return Some(object);
        }
        // Another thread has dropped the last object, and is about to change the phase.
        drop(state);
        thread::yield_now();
    }
}

pub(super) fn keep_unread_input(inbox: &mut Inbox) {
    UNREAD_INPUT.lock().extend(std::iter::from_fn(|| inbox.pop_chunk()));
}

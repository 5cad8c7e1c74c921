//! The objects behind a watcher, which are cancelled and closed together.

use std::ops::Deref;
use std::sync::Arc;
use std::{fmt, io};

use crate::base::lock::Lock;
use crate::driver::os::Descriptor;
use crate::driver::{Core, Kind, Object};

/// Dereferences to the object of the descriptor itself.
#[derive(Clone)]
pub(super) struct Watched {
    main: Object,
    /// Tells of priority events. The first wait for one makes it.
    priority: Arc<Lock<Option<Object>>>,
}

impl Watched {
    pub(super) fn new(core: &Arc<Core>, descriptor: Descriptor) -> io::Result<Self> {
        Ok(Self { main: Object::new(core, descriptor, Kind::Watched)?, priority: Arc::default() })
    }

    #[cfg(target_os = "linux")]
    pub(super) fn priority(&self) -> io::Result<Object> {
        // A close either fails the call on `main`, or waits for this lock and finds the object.
        let mut slot = self.priority.lock();
        if let Some(object) = &*slot {
            return Ok(object.clone());
        }
        let notice = self.main.with_descriptor(Descriptor::priority_notice)?;
        Ok(slot.insert(Object::new(self.core(), notice, Kind::Watched)?).clone())
    }

    pub(super) fn cancel(&self) {
        self.for_each(Object::cancel);
    }

    pub(super) fn close(&self) {
        self.for_each(Object::close);
    }

    fn for_each(&self, act: fn(&Object)) {
        act(&self.main);
        // It wakes tasks, so it is not done under the lock.
        let priority = self.priority.lock().clone();
        priority.iter().for_each(act);
    }
}

impl Deref for Watched {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.main
    }
}

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.main.fmt(f)
    }
}

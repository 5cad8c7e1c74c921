//! Destructors run in the reverse order of first use. So a sentinel that is first used after either
//! of those two thread-locals is destroyed before the coroutine can touch anything dead. A sentinel
//! can be first used only once, which is why there are several. The check misses only an owner that
//! the thread first uses after the last of them.

use std::cell::Cell;
use std::thread::LocalKey;

struct Sentinel;

impl Drop for Sentinel {
    fn drop(&mut self) {
        DESTROYED.set(DESTROYED.get() + 1);
    }
}

thread_local! {
    // These have no destructors, so they last as long as the thread.
    static PLACED: Cell<usize> = const { Cell::new(0) };
    static DESTROYED: Cell<u8> = const { Cell::new(0) };
}

macro_rules! sentinels {
    ($($name:ident)*) => {
        thread_local! { $(static $name: Sentinel = const { Sentinel };)* }
        static SENTINELS: &[&LocalKey<Sentinel>] = &[$(&$name),*];
    };
}
sentinels!(A B C D E F G H I J K L M N O P);

/// A moment at which a coroutine's references to thread-locals were good.
#[derive(Clone, Copy)]
pub(in crate::stackful) struct Epoch(u8);

impl Epoch {
    /// Call it when a coroutine is first suspended.
    pub(in crate::stackful) fn begin() -> Self {
        if let Some(sentinel) = SENTINELS.get(PLACED.get()) {
            PLACED.set(PLACED.get() + 1);
            _ = sentinel.try_with(|_| ());
        }
        Self(DESTROYED.get())
    }

    /// Whether thread-locals may have been destroyed since.
    pub(in crate::stackful) fn has_ended(self) -> bool {
        self.0 != DESTROYED.get()
    }
}

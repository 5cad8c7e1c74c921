//! An allocator that counts for each thread, and can keep watch on what has been freed.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::slice;

/// Buffers are at least this large, and little else is.
const BUFFER: usize = 32 * 1024;
const POISON: u8 = 0xDD;
const MOST_WATCHED: usize = 64;

type Freed = [Option<(*mut u8, Layout)>; MOST_WATCHED];

thread_local! {
    pub(crate) static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    pub(crate) static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
    static WATCHED: RefCell<Option<Freed>> = const { RefCell::new(None) };
}

struct Counting;

// SAFETY: the system allocator does the work, though it may get a block back late.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        let keep = |watched: &mut Option<Freed>| {
            watched.as_mut()?.iter_mut().find(|place| place.is_none())?.replace((pointer, layout));
            Some(())
        };
        let is_kept = layout.size() >= BUFFER && WATCHED.with_borrow_mut(keep).is_some();
        // SAFETY: the caller has given the block up.
        unsafe {
            if is_kept {
                pointer.write_bytes(POISON, layout.size());
            } else {
                System.dealloc(pointer, layout);
            }
        }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Poisons and keeps each buffer that this thread frees during `body`, and checks that none was
/// written to afterwards. A sanitizer cannot do this, since it does not see the kernel's writes.
pub(crate) fn assert_no_write_after_free(body: impl FnOnce()) {
    WATCHED.set(Some([None; MOST_WATCHED]));
    body();
    let freed = WATCHED.take().unwrap();
    assert!(freed[0].is_some(), "no buffer was freed");
    assert!(freed[MOST_WATCHED - 1].is_none(), "too many buffers were freed to watch them all");
    for (pointer, layout) in freed.into_iter().flatten() {
        // SAFETY: `dealloc` filled the block, and kept it for this function.
        unsafe {
            let is_intact =
                slice::from_raw_parts(pointer, layout.size()) == vec![POISON; layout.size()];
            assert!(is_intact, "a freed buffer of {} bytes was written to", layout.size());
            System.dealloc(pointer, layout);
        }
    }
}

//! Locks on whole files.

use std::io::ErrorKind;

use otus::{FutureExt, is_cancelled};

use crate::scratch::*;
use crate::support::*;

#[test]
fn a_lock_is_shared_or_exclusive_and_is_the_one_that_std_takes() {
    if is_wine() {
        return skip("Wine 8 fails the `unlock` of `std`, which unlocks twice");
    }
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let (one, other) = (scratch.open(&ctx), scratch.open(&ctx));
        ctx.block_on(one.lock_shared()).unwrap();
        ctx.block_on(other.try_lock_shared()).unwrap();
        ctx.block_on(other.unlock()).unwrap();
        assert_eq!(ctx.block_on(other.try_lock()).unwrap_err().kind(), ErrorKind::WouldBlock);
        ctx.block_on(one.unlock()).unwrap();
        ctx.block_on(other.try_lock()).unwrap();
        assert!(std::fs::File::open(&scratch.path).unwrap().try_lock_shared().is_err());
    });
}

#[test]
fn the_next_holder_of_a_lock_sees_what_the_last_one_queued() {
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let (holder, next) = (scratch.open(&ctx), scratch.open(&ctx));
        ctx.block_on(holder.lock()).unwrap();
        let waiting = started(next.lock());
        holder.try_queue(pattern(LARGE)).unwrap();
        let _unlocked = submitted(&*ctx, holder.unlock());
        ctx.block_on(waiting).unwrap();
        assert_eq!(ctx.block_on(next.stat()).unwrap().len(), LARGE as u64);
    });
}

#[test]
fn a_deadline_or_a_cancel_ends_the_wait_for_a_lock_and_leaves_it_untaken() {
    if is_wine() {
        return skip("Wine 8 fails the `unlock` of `std`, which unlocks twice");
    }
    on_every_context(|ctx| {
        let scratch = Scratch::new(b"");
        let (holder, next) = (scratch.open(&ctx), scratch.open(&ctx));
        ctx.block_on(holder.lock()).unwrap();
        let error = ctx.block_on(next.lock().cancel_after(5 * MS)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TimedOut);
        let waiting = started(next.lock());
        next.cancel();
        assert!(is_cancelled(&ctx.block_on(waiting).unwrap_err()));
        ctx.block_on(holder.unlock()).unwrap();
        ctx.block_on(holder.try_lock()).unwrap();
    });
}

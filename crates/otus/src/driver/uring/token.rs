//! The `user_data` of a request: its descriptor's address, with the kind of request in the low bits.
//!
//! A token owns a reference to its descriptor until the last completion, so the address cannot be
//! reused before then. The same descriptor's next request has the same value, but a late cancel
//! cannot hit it: the cancel is queued under the descriptor's lock while the earlier request is in
//! flight, and a ring takes its entries in order.
#![allow(unsafe_code)]

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::Arc;

use crate::driver::descriptor::{Descriptor, Side};

const TAG: u64 = align_of::<Descriptor>() as u64 - 1;
/// Set in the `user_data` of a file's request, which is not a token.
pub(super) const FILE: u64 = 4;
const _: () = assert!(TAG >= FILE && FILE > Request::Writable as u64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    Receive,
    Readable,
    Send,
    Writable,
}

impl Request {
    #[inline]
    pub(super) fn side(self) -> Side {
        match self {
            Self::Receive | Self::Readable => Side::Input,
            Self::Send | Self::Writable => Side::Output,
        }
    }
}

pub(super) struct Token(u64);

impl Token {
    #[inline]
    pub(super) fn issue(descriptor: &Arc<Descriptor>, request: Request) -> Self {
        Self(Arc::into_raw(descriptor.clone()).expose_provenance() as u64 | request as u64)
    }

    /// The value of a token that was issued earlier.
    pub(super) fn value(descriptor: &Arc<Descriptor>, tag: u8) -> u64 {
        Arc::as_ptr(descriptor).addr() as u64 | u64::from(tag)
    }

    #[inline]
    pub(super) fn into_value(self) -> u64 {
        self.0
    }

    /// # Safety
    /// `value` must come from `into_value`, and must not have been redeemed with `is_last`.
    #[inline]
    pub(super) unsafe fn redeem(
        value: u64,
        is_last: bool,
        body: impl FnOnce(&Arc<Descriptor>, Request),
    ) {
        let request = match value & TAG {
            0 => Request::Receive,
            1 => Request::Readable,
            2 => Request::Send,
            _ => Request::Writable,
        };
        // SAFETY: the token still owns its reference.
        let descriptor = ManuallyDrop::new(unsafe {
            Arc::from_raw(ptr::with_exposed_provenance((value & !TAG) as usize))
        });
        body(&descriptor, request);
        if is_last {
            drop(ManuallyDrop::into_inner(descriptor));
        }
    }
}

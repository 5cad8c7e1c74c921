//! The C functions that read and delete a range of keys.

use super::arguments::{Out, Text, given, terminated};
use super::connection::Connection;
use super::status::{Failure, status};
use crate::{KeyRange, ScanRequest};
use std::ffi::{c_int, c_void};

type Scanner = unsafe extern "C" fn(*mut c_void, *const u8, usize, *const u8, usize) -> bool;

/// `otus_store_range`.
#[repr(C)]
struct GivenRange {
    prefix: Text,
    from: Text,
    to: Text,
}

impl GivenRange {
    fn get(&self) -> Result<KeyRange, Failure> {
        let mut range = KeyRange::new(self.prefix.get("prefix")?);
        if !self.from.is_null() {
            range = range.from(self.from.get("from")?);
        }
        if !self.to.is_null() {
            range = range.to(self.to.get("to")?);
        }
        Ok(range)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_scan(
    store: Option<&Connection>,
    range: Option<&GivenRange>,
    reverse: bool,
    limit: u64,
    visit: Option<Scanner>,
    context: *mut c_void,
) -> c_int {
    status(|| {
        let (store, visit) = (given("store", store)?, given("visit", visit)?);
        let range = given("range", range)?.get()?;
        let mut next = Some(ScanRequest::new(range).reverse(reverse).limit(limit));
        while let Some(request) = next {
            let page = store.read(|client| client.scan(request.clone()))?;
            for record in &page.records {
                let (key, key_size) = (terminated(record.key.as_bytes()), record.key.len());
                let (value, size) = (terminated(&record.value), record.value.len());
                // SAFETY: the caller has promised a scanner that takes its own `context`.
                if !unsafe { visit(context, key.as_ptr(), key_size, value.as_ptr(), size) } {
                    return Ok(());
                }
            }
            next = page.next;
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_delete_range(
    store: Option<&Connection>,
    range: Option<&GivenRange>,
    count: Out<u64>,
) -> c_int {
    status(|| {
        let count = given("count", count)?.write(0);
        let (store, mut rest) = (given("store", store)?, Some(given("range", range)?.get()?));
        while let Some(range) = rest {
            let page = store.write(|client| client.delete_page(range.clone()))?;
            *count += page.records;
            rest = page.rest;
        }
        Ok(())
    })
}

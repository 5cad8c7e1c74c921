//! The C functions that read and write records.

use super::arguments::{self, EDIT_DELETE, EDIT_PUT, Out, Text, array, given, terminated};
use super::connection::Connection;
use super::status::{Failure, INVALID, status};
use crate::error::check_limit;
use crate::limits::{MAX_BATCH_BYTES, MAX_BATCH_EDITS};
use crate::{CallError, Edit, Entry, ListRequest};
use std::ffi::{c_int, c_void};
use std::ptr;

type Visitor = unsafe extern "C" fn(*mut c_void, *const u8, usize, i64) -> bool;

/// `otus_store_edit`.
#[repr(C)]
struct GivenEdit {
    kind: c_int,
    key: Text,
    value: *const u8,
    size: usize,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_put(
    store: Option<&Connection>,
    key: Text,
    value: *const u8,
    size: usize,
) -> c_int {
    status(|| {
        // SAFETY: the caller has promised `size` bytes.
        let (key, value) = (key.get("key")?, unsafe { arguments::value("value", value, size) }?);
        given("store", store)?.write(|client| client.put(key, value))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_put_if(
    store: Option<&Connection>,
    key: Text,
    expected: *const u8,
    expected_size: usize,
    value: *const u8,
    size: usize,
) -> c_int {
    status(|| {
        // SAFETY: the caller has promised `expected_size` bytes.
        let bytes = unsafe { arguments::value("expected", expected, expected_size) }?;
        let expected = (!expected.is_null()).then_some(bytes);
        // SAFETY: the caller has promised `size` bytes.
        let (key, value) = (key.get("key")?, unsafe { arguments::value("value", value, size) }?);
        given("store", store)?.write(|client| client.put_if(key, expected, value))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_batch(
    store: Option<&Connection>,
    edits: *const GivenEdit,
    count: usize,
) -> c_int {
    status(|| {
        check_limit("edits in the batch", count, MAX_BATCH_EDITS).map_err(CallError::Service)?;
        let (mut batch, mut bytes) = (Vec::new(), 0);
        // SAFETY: the caller has promised `count` edits.
        for GivenEdit { kind, key, value, size } in unsafe { array("edits", edits, count) }? {
            let key = key.get("key")?.to_owned();
            let edit = match *kind {
                EDIT_PUT => {
                    // SAFETY: the caller has promised `size` bytes for each put.
                    let value = unsafe { arguments::value("value", *value, *size) }?;
                    Edit::Put { key, value: value.to_vec() }
                }
                EDIT_DELETE => Edit::Delete { key },
                other => return Err(Failure(INVALID, format!("{other} is not a kind of edit"))),
            };
            bytes += edit.size();
            check_limit("bytes in the batch", bytes, MAX_BATCH_BYTES)
                .map_err(CallError::Service)?;
            batch.push(edit);
        }
        given("store", store)?.write(|client| client.batch(batch.clone()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_get(
    store: Option<&Connection>,
    key: Text,
    value: Out<*mut u8>,
    size: Out<usize>,
) -> c_int {
    status(|| {
        let value = value.map(|value| value.write(ptr::null_mut()));
        let size = given("size", size)?.write(0);
        let value = given("value", value)?;
        let key = key.get("key")?;
        let found = given("store", store)?.read(|client| client.get(key))?;
        (*value, *size) = (Box::into_raw(terminated(&found)).cast(), found.len());
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_free(value: *mut u8, size: usize) {
    if !value.is_null() {
        // SAFETY: the caller has promised the box that `otus_store_get` made, and its size.
        drop(unsafe { Box::from_raw(ptr::slice_from_raw_parts_mut(value, size + 1)) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_delete(store: Option<&Connection>, key: Text) -> c_int {
    status(|| {
        let key = key.get("key")?;
        given("store", store)?.write(|client| client.delete(key))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn otus_store_list(
    store: Option<&Connection>,
    prefix: Text,
    recursive: bool,
    visit: Option<Visitor>,
    context: *mut c_void,
) -> c_int {
    status(|| {
        let (store, visit) = (given("store", store)?, given("visit", visit)?);
        let mut request = ListRequest { recursive, ..ListRequest::new(prefix.get("prefix")?) };
        loop {
            let page = store.read(|client| client.list(request.clone()))?;
            for entry in &page.entries {
                let size = if let Entry::Record { size, .. } = entry { *size as i64 } else { -1 };
                let name = terminated(entry.name().as_bytes());
                // SAFETY: the caller has promised a visitor that takes its own `context`.
                if !unsafe { visit(context, name.as_ptr(), name.len() - 1, size) } {
                    return Ok(());
                }
            }
            let Some(next) = page.next else { return Ok(()) };
            request.start = next;
        }
    })
}

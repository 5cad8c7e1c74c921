//! The C interface. `include/otus_store.h` documents it, and is the safety contract of each function.

mod arguments;
mod connection;
mod ranges;
mod records;
mod status;
mod watch;

use crate::Endpoint;
use arguments::{Out, Text, given, timeout};
use connection::Connection;
use otus::tls::{ClientConfig, Roots};
use status::{Failure, INVALID, status};
use std::ffi::c_int;
use std::time::Duration;

/// `OTUS_STORE_PLAIN_TEXT`.
const PLAIN_TEXT: &str = "(plain text)";

#[unsafe(no_mangle)]
extern "C" fn otus_store_open(
    address: Text,
    user: Text,
    password: Text,
    ca_file: Text,
    store: Out<Option<Box<Connection>>>,
) -> c_int {
    status(|| open([address, user, password, ca_file], None, store))
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_open_within(
    address: Text,
    user: Text,
    password: Text,
    ca_file: Text,
    timeout_ms: u32,
    store: Out<Option<Box<Connection>>>,
) -> c_int {
    status(|| open([address, user, password, ca_file], Some(timeout_ms), store))
}

fn open(
    [address, user, password, ca_file]: [Text; 4],
    timeout_ms: Option<u32>,
    store: Out<Option<Box<Connection>>>,
) -> Result<(), Failure> {
    let store = given("store", store)?.write(None);
    let mut endpoint =
        Endpoint::new(address.get("address")?, user.get("user")?, password.get("password")?);
    if !ca_file.is_null() && ca_file.get("ca_file")? == PLAIN_TEXT {
        endpoint = endpoint.allow_plain_text(true);
    } else if !ca_file.is_null() {
        let config = Roots::from_pem_file(ca_file.get("ca_file")?)
            .and_then(|roots| ClientConfig::builder().roots(roots).build());
        endpoint = endpoint.tls(&config.map_err(|error| Failure(INVALID, error.to_string()))?);
    }
    let timeout = timeout_ms.map(call_timeout).transpose()?;
    *store = Some(Box::new(Connection::open(endpoint, timeout)?));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_set_timeout(store: Option<&Connection>, timeout_ms: u32) -> c_int {
    status(|| {
        given("store", store)?.set_timeout(call_timeout(timeout_ms)?);
        Ok(())
    })
}

fn call_timeout(milliseconds: u32) -> Result<Duration, Failure> {
    if milliseconds == 0 {
        return Err(Failure(
            INVALID,
            "a timeout of 0 fails every call: try OTUS_STORE_FOREVER".into(),
        ));
    }
    Ok(timeout(milliseconds))
}

#[unsafe(no_mangle)]
extern "C" fn otus_store_close(store: Option<Box<Connection>>) {
    drop(store);
}

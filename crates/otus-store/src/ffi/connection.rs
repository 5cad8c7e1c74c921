//! The client behind a C handle, which connects again when its connection has failed.

use super::status::{CONNECTION, Failure};
use crate::{BlockingClient, CallError, Endpoint, Error};
use otus_rpc::FaultCode;
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Clones are the same client.
#[derive(Clone)]
pub(super) struct Connection(Arc<Mutex<State>>);

struct State {
    endpoint: Endpoint,
    timeout: Option<Duration>,
    client: Option<Arc<BlockingClient>>,
}

impl Connection {
    /// `timeout` is `None` for the default.
    pub(super) fn open(endpoint: Endpoint, timeout: Option<Duration>) -> Result<Self, Failure> {
        let connection = Self(Arc::new(Mutex::new(State { endpoint, timeout, client: None })));
        connection.client()?;
        Ok(connection)
    }

    pub(super) fn set_timeout(&self, timeout: Duration) {
        self.0.lock().unwrap().timeout = Some(timeout);
    }

    /// Makes a call that changes nothing, and so can be made again if its connection is lost.
    pub(super) fn read<T>(
        &self,
        call: impl Fn(&BlockingClient) -> Result<T, CallError<Error>>,
    ) -> Result<T, Failure> {
        self.call(call, |error| is_unstarted(error) || matches!(error, CallError::Disconnected(_)))
    }

    /// Makes a call that must not happen twice.
    pub(super) fn write<T>(
        &self,
        call: impl Fn(&BlockingClient) -> Result<T, CallError<Error>>,
    ) -> Result<T, Failure> {
        self.call(call, is_unstarted)
    }

    fn call<T>(
        &self,
        call: impl Fn(&BlockingClient) -> Result<T, CallError<Error>>,
        may_repeat: fn(&CallError<Error>) -> bool,
    ) -> Result<T, Failure> {
        let mut is_repeat = false;
        loop {
            let client = self.client()?;
            let timeout = self.0.lock().unwrap().timeout;
            let result = match timeout {
                Some(timeout) => call(&client.with_timeout(timeout)),
                None => call(&client),
            };
            let error = match result {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            let (repeats, failure) = (!is_repeat && may_repeat(&error), Failure::from(error));
            if failure.0 == CONNECTION {
                self.forget(&client);
            }
            if !repeats {
                return Err(failure);
            }
            is_repeat = true;
        }
    }

    /// Makes the next call connect again.
    pub(super) fn disconnect(&self) {
        let _client = self.0.lock().unwrap().client.take();
    }

    fn forget(&self, failed: &Arc<BlockingClient>) {
        self.0.lock().unwrap().client.take_if(|client| Arc::ptr_eq(client, failed));
    }

    /// A client whose connection is not known to have ended.
    fn client(&self) -> Result<Arc<BlockingClient>, Failure> {
        let current = self.0.lock().unwrap().client.clone();
        if let Some(client) = current.filter(|client| !client.channel().is_closed()) {
            return Ok(client);
        }
        let endpoint = match &*self.0.lock().unwrap() {
            State { endpoint, timeout: Some(timeout), .. } => endpoint.clone().timeout(*timeout),
            State { endpoint, .. } => endpoint.clone(),
        };
        // Unlocked, so that no thread waits out another's timeout before its own.
        let client = Arc::new(BlockingClient::open(&endpoint)?);
        let _replaced = self.0.lock().unwrap().client.replace(client.clone());
        Ok(client)
    }
}

fn is_unstarted(error: &CallError<Error>) -> bool {
    matches!(error, CallError::Fault(fault) if fault.code() == FaultCode::CLOSING)
}

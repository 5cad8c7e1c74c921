//! What a gRPC server does around each call of a service.

use std::pin::Pin;
use std::time::Duration;

use hyper::header::HeaderValue;
use hyper::{HeaderMap, Request, Response};
use tonic::Status;

use super::Peer;
use super::service::AnyError;
use crate::executor::Handle;
use crate::server::first;
use crate::time::{self, Sleep};

/// One gRPC call.
pub(super) struct Call {
    deadline: Option<Pin<Box<Sleep>>>,
}

impl Call {
    /// Gives `request` the extensions that `tonic::Request` reads.
    pub(super) fn begin<B>(handle: &Handle, peer: &Peer, request: &mut Request<B>) -> Self {
        peer.add_to_call(request.extensions_mut());
        let timeout = request.headers().get("grpc-timeout").and_then(parse_timeout);
        Self { deadline: timeout.map(|timeout| Box::pin(time::sleep(handle, timeout))) }
    }

    /// Drops `response` at the call's deadline. That, and any error that tonic has a status for,
    /// becomes a response with no body. Any other response comes with the deadline for its body.
    pub(super) async fn answer<B>(
        mut self,
        response: impl Future<Output = Result<Response<B>, AnyError>>,
    ) -> Result<(Response<Option<B>>, Option<Pin<Box<Sleep>>>), AnyError> {
        let outcome = match &mut self.deadline {
            Some(deadline) => {
                let expired = async {
                    deadline.await?;
                    Err(overdue().into())
                };
                first(expired, response).await
            }
            None => response.await,
        };
        match outcome {
            Ok(response) => Ok((response.map(Some), self.deadline)),
            Err(error) => Ok((Status::try_from_error(error)?.into_http(), None)),
        }
    }
}

fn overdue() -> Status {
    Status::deadline_exceeded("the call's deadline has passed")
}

/// The end of a response that was still under way at the deadline.
pub(super) fn overdue_trailers() -> HeaderMap {
    let mut trailers = HeaderMap::new();
    overdue().add_header(&mut trailers).expect("a plain message is a valid header");
    trailers
}

/// Reads up to eight digits and a unit. As under tonic's server, anything else sets no deadline.
fn parse_timeout(value: &HeaderValue) -> Option<Duration> {
    let (unit, digits) = value.as_bytes().split_last().filter(|(_, digits)| digits.len() <= 8)?;
    let count: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
    let unit = match unit {
        b'H' => Duration::from_hours(1),
        b'M' => Duration::from_mins(1),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_up_to_eight_digits_and_a_unit() {
        let parse = |text| parse_timeout(&HeaderValue::from_static(text)).map(|it| it.as_nanos());
        assert_eq!(parse("99999999H"), Some(99_999_999 * 3_600_000_000_000));
        assert_eq!(parse("2M"), Some(120_000_000_000));
        assert_eq!(parse("3S"), Some(3_000_000_000));
        assert_eq!(parse("4m"), Some(4_000_000));
        assert_eq!(parse("5u"), Some(5_000));
        assert_eq!(parse("0n"), Some(0));
        for wrong in ["", "S", "1", "1s", "-1S", "1.5S", "123456789n"] {
            assert_eq!(parse(wrong), None, "{wrong}");
        }
    }
}

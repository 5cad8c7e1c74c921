//! What a server asks of a tower service.

use std::error::Error;
use std::future::poll_fn;
use std::{io, iter};

use hyper::body::{Body, Incoming};
use hyper::{Request, Response};
use tower_service::Service;

pub(super) type AnyError = Box<dyn Error + Send + Sync>;

/// Keeps the kind of the I/O error or the timeout that is behind `error`.
pub(super) fn as_io_error(error: AnyError) -> io::Error {
    let own_kind = match error.downcast_ref::<hyper::Error>() {
        Some(error) if error.is_timeout() => io::ErrorKind::TimedOut,
        Some(error) if error.is_incomplete_message() => io::ErrorKind::UnexpectedEof,
        _ => io::ErrorKind::Other,
    };
    let mut causes = iter::successors(Some(&*error as &dyn Error), |&error| error.source());
    let kind = causes.find_map(|cause| cause.downcast_ref().map(io::Error::kind));
    io::Error::new(kind.unwrap_or(own_kind), error)
}

/// Any tower service from a `Request<Incoming>` to a `Response` that is `Clone + Send`, as its
/// future and body are `Send`. An axum `Router` is one. This trait is sealed.
pub trait HttpService: sealed::Respond + Clone + Send + 'static {}

impl<S: sealed::Respond + Clone + Send + 'static> HttpService for S {}

pub(super) mod sealed {
    use super::{AnyError, Body, Incoming, Request, Response};

    #[allow(unreachable_pub)]
    pub trait Respond {
        type Body: Body<Data: Send, Error: Into<AnyError>> + Send + 'static;

        fn respond(
            self,
            request: Request<Incoming>,
        ) -> impl Future<Output = Result<Response<Self::Body>, AnyError>> + Send + 'static;
    }
}

impl<S, B> sealed::Respond for S
where
    S: Service<Request<Incoming>, Response = Response<B>> + Send + 'static,
    S::Future: Send,
    S::Error: Into<AnyError>,
    B: Body<Data: Send, Error: Into<AnyError>> + Send + 'static,
{
    type Body = B;

    async fn respond(mut self, request: Request<Incoming>) -> Result<Response<B>, AnyError> {
        poll_fn(|cx| self.poll_ready(cx)).await.map_err(Into::into)?;
        self.call(request).await.map_err(Into::into)
    }
}

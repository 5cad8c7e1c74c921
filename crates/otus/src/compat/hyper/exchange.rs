//! One request on its way to the user's service, and the response on its way back.

use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::CONTENT_TYPE;
use hyper::{Request, Response};
use pin_project_lite::pin_project;

use super::progress::{Progress, Role, Working};
use super::service::AnyError;
use super::{HttpService, Peer};

/// What the requests of one connection share.
pub(super) struct Exchanges<S> {
    pub(super) service: S,
    pub(super) peer: Peer,
    pub(super) progress: Option<Progress>,
    #[cfg(feature = "tonic")]
    pub(super) handle: crate::executor::Handle,
}

impl<S: HttpService> Exchanges<S> {
    pub(super) fn respond(
        &self,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<ResponseBody<S::Body>>, AnyError>> + Send + use<S>
    {
        let body_len = request.body().size_hint().exact();
        let working = self.progress.as_ref().map(|progress| progress.begin_request(body_len));
        let content_type = request.headers().get(CONTENT_TYPE);
        let is_grpc = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
        let role = if is_grpc { Role::Subscription } else { Role::Reply };
        self.peer.add_to(request.extensions_mut());
        #[cfg(feature = "tonic")]
        let call =
            is_grpc.then(|| super::grpc::Call::begin(&self.handle, &self.peer, &mut request));
        let (service, progress) = (self.service.clone(), self.progress.clone());
        async move {
            let _working = working;
            let wrap = |body| ResponseBody { body, progress, role, working: None };
            #[cfg(feature = "tonic")]
            if let Some(call) = call {
                return Ok(call.answer(service.respond(request)).await?.map(wrap));
            }
            Ok(service.respond(request).await?.map(|body| wrap(Some(body))))
        }
    }
}

pin_project! {
    /// Counts its request as working for as long as hyper waits for the next frame.
    pub(super) struct ResponseBody<B> {
        #[pin]
        body: Option<B>,
        progress: Option<Progress>,
        role: Role,
        working: Option<Working>,
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let this = self.project();
        let poll = this.body.as_pin_mut().map_or(Poll::Ready(None), |body| body.poll_frame(cx));
        match this.progress {
            Some(progress) if poll.is_pending() => {
                this.working.get_or_insert_with(|| progress.working(*this.role));
            }
            _ => *this.working = None,
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}

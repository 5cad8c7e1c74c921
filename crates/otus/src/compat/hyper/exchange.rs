//! One request on its way to the user's service, and the response on its way back.

use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::{CONNECTION, CONTENT_TYPE, EXPECT, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use pin_project_lite::pin_project;

use super::progress::{Progress, Work};
use super::service::AnyError;
use super::{HttpService, Peer};
use crate::time::Sleep;

/// What the requests of one connection share.
pub(super) struct Exchanges<S> {
    pub(super) service: S,
    pub(super) peer: Peer,
    pub(super) progress: Progress,
    #[cfg(feature = "tonic")]
    pub(super) handle: crate::executor::Handle,
}

impl<S: HttpService> Exchanges<S> {
    pub(super) fn respond(
        &self,
        mut request: Request<Incoming>,
    ) -> impl Future<Output = Result<Response<ResponseBody<S::Body>>, AnyError>> + Send + use<S>
    {
        let mut work = self.begin(&request);
        let is_connect = request.method() == Method::CONNECT;
        let content_type = request.headers().get(CONTENT_TYPE);
        let is_grpc = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
        self.peer.add_to(request.extensions_mut());
        #[cfg(feature = "tonic")]
        let call =
            is_grpc.then(|| super::grpc::Call::begin(&self.handle, &self.peer, &mut request));
        let service = self.service.clone();
        async move {
            #[cfg(feature = "tonic")]
            let (mut response, deadline) = match call {
                // Boxed, so that other requests' futures have no room for it.
                Some(call) => Box::pin(call.answer(service.respond(request))).await?,
                None => (service.respond(request).await?.map(Some), None),
            };
            #[cfg(not(feature = "tonic"))]
            let (mut response, deadline) = (service.respond(request).await?.map(Some), None);
            end(&mut work, &mut response, is_connect);
            if is_grpc {
                // Once it is being answered, a gRPC client may keep its own half open and silent.
                work.upload = None;
            }
            Ok(response.map(|body| ResponseBody { body, work, deadline }))
        }
    }

    /// Notes a new request, which starts out working.
    fn begin(&self, request: &Request<Incoming>) -> Work {
        let has_body = !request.body().is_end_stream() || request.method() == Method::CONNECT;
        let (mut turns, mut upload) = (self.progress.lock(), None);
        if has_body && let Some(streams) = turns.http2() {
            upload = streams.take_upload();
            let expected = request.headers().get(EXPECT).map(HeaderValue::as_bytes);
            if let Some(stream) = upload
                && expected.is_some_and(|it| it.eq_ignore_ascii_case(b"100-continue"))
            {
                streams.invite_body(stream);
            }
        }
        turns.requests += 1;
        turns.begin_work(upload);
        Work { progress: self.progress.clone(), upload, is_working: true }
    }
}

/// Notes that a request's handler has come up with `response`.
fn end<B>(work: &mut Work, response: &mut Response<B>, is_connect: bool) {
    let status = response.status();
    let is_upgrade = status == StatusCode::SWITCHING_PROTOCOLS || is_connect && status.is_success();
    let mut turns = work.progress.lock();
    work.is_working = false;
    turns.end_work(work.upload);
    if let Some(streams) = turns.http2() {
        if is_upgrade && let Some(stream) = work.upload {
            streams.note_tunnel(stream);
        }
    } else if turns.is_draining && !is_upgrade {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
}

pin_project! {
    /// Counts its request as working for as long as hyper waits for the next frame.
    pub(super) struct ResponseBody<B> {
        #[pin]
        body: Option<B>,
        work: Work,
        // That of a gRPC call.
        deadline: Option<Pin<Box<Sleep>>>,
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        #[cfg(feature = "tonic")]
        if this.deadline.take_if(|deadline| deadline.as_mut().poll(cx).is_ready()).is_some() {
            this.body.set(None);
            this.work.set_working(false);
            return Poll::Ready(Some(Ok(Frame::trailers(super::grpc::overdue_trailers()))));
        }
        let body = this.body.as_mut().as_pin_mut();
        let poll = body.map_or(Poll::Ready(None), |body| body.poll_frame(cx));
        this.work.set_working(poll.is_pending());
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(B::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.body.as_ref().map_or(SizeHint::with_exact(0), B::size_hint)
    }
}

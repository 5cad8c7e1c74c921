//! A tonic client's channel, over a connector's connections.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll};

use hyper::Uri;
use hyper::http::uri::Scheme;
use tonic::transport::{Channel, Endpoint};
use tower_service::Service;

use super::service::as_io_error;
use super::{Connector, Runtime};
use crate::base::error::while_doing;

impl Connector {
    /// Connects to a gRPC server, and gives the channel that tonic's clients are made from. Its
    /// sockets and tasks are on this connector's context, and it reconnects as tonic's own does.
    /// An `https` URI uses the connector's TLS settings.
    ///
    /// tonic's deadlines are tokio's timers, so this fails with
    /// [`Unsupported`](io::ErrorKind::Unsupported) unless the context was built
    /// [`with_tokio`](crate::Builder::with_tokio).
    ///
    /// A cancel or a drop abandons the attempt.
    ///
    /// ```no_run
    /// use otus::{Handle, compat::hyper::Connector};
    ///
    /// async fn connect(io: &Handle) -> std::io::Result<tonic::transport::Channel> {
    ///     Connector::new(io).channel("http://127.0.0.1:50051").await
    /// }
    /// ```
    pub async fn channel(self, uri: &str) -> io::Result<Channel> {
        self.channel_with(uri, |endpoint| endpoint).await
    }

    /// Like [`channel`](Self::channel), with `configure` to change tonic's settings, such as the
    /// timeout of each call. Its settings for TCP and TLS have no effect.
    pub async fn channel_with(
        self,
        uri: &str,
        configure: impl FnOnce(Endpoint) -> Endpoint,
    ) -> io::Result<Channel> {
        let failed = |error| while_doing(format_args!("connecting to {uri}"), error);
        let Some(tokio) = self.handle.tokio_runtime() else {
            let cause = "a tonic channel needs a context that was built `with_tokio`";
            return Err(failed(io::Error::new(io::ErrorKind::Unsupported, cause)));
        };
        let (uri, plain) = parse(uri).map_err(failed)?;
        let endpoint = Endpoint::from(plain).origin(uri.clone());
        let endpoint = configure(endpoint).executor(Runtime::new(&self.handle));
        let mut connect = pin!(endpoint.connect_with_connector(To { connector: self, uri }));
        // The caller need not be inside the context.
        let connected = poll_fn(|cx| {
            let _current = tokio.enter();
            connect.as_mut().poll(cx)
        });
        connected.await.map_err(|error| failed(with_cause(error)))
    }
}

/// The URI, and the one that tonic is told of. With `https` in that, tonic would add its own TLS.
fn parse(text: &str) -> io::Result<(Uri, Uri)> {
    let invalid = |cause: String| io::Error::new(io::ErrorKind::InvalidInput, cause);
    let uri = text.parse::<Uri>().map_err(|error| invalid(error.to_string()))?;
    let mut parts = uri.clone().into_parts();
    parts.scheme = parts.scheme.and(Some(Scheme::HTTP));
    let plain = Uri::from_parts(parts).map_err(|error| invalid(error.to_string()))?;
    Ok((uri, plain))
}

/// tonic's own message is only "transport error".
fn with_cause(error: tonic::transport::Error) -> io::Error {
    let cause = std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
    io::Error::new(as_io_error(error.into()).kind(), cause)
}

/// Connects to `uri`, whatever it is asked for.
struct To {
    connector: Connector,
    uri: Uri,
}

impl Service<Uri> for To {
    type Response = <Connector as Service<Uri>>::Response;
    type Error = io::Error;
    type Future = <Connector as Service<Uri>>::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.connector.poll_ready(cx)
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        self.connector.call(self.uri.clone())
    }
}

//! The gRPC service. Its messages are protobuf's wrappers of one value, so it needs no generated code.

use std::time::Duration;

use axum::Router;
use axum::extract::Request as Http;
use axum::routing::post;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tonic::server::Grpc;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

type Reply<T> = Result<Response<T>, Status>;

pub(crate) fn routes() -> Routes {
    macro_rules! method {
        ($kind:ident, $handler:ident) => {
            post(async |http: Http| {
                Grpc::new(ProstCodec::default()).$kind(service_fn($handler), http).await
            })
        };
    }
    let router = Router::new()
        .route("/test.Service/Address", method!(unary, address))
        .route("/test.Service/Certificate", method!(unary, certificate))
        .route("/test.Service/Sleep", method!(unary, sleep))
        .route("/test.Service/Count", method!(server_streaming, count))
        .route("/test.Service/Sum", method!(client_streaming, sum))
        .route("/test.Service/Double", method!(streaming, double));
    router.into()
}

async fn address(request: Request<()>) -> Reply<String> {
    let address = request.remote_addr().ok_or_else(|| Status::internal("no address"))?;
    Ok(Response::new(address.to_string()))
}

async fn certificate(request: Request<()>) -> Reply<Vec<u8>> {
    let chain = request.peer_certs().ok_or_else(|| Status::unauthenticated("no certificate"))?;
    Ok(Response::new(chain[0].to_vec()))
}

async fn sleep(millis: Request<u64>) -> Reply<()> {
    tokio::time::sleep(Duration::from_millis(millis.into_inner())).await;
    Ok(Response::new(()))
}

async fn count(end: Request<u64>) -> Reply<impl Stream<Item = Result<u64, Status>>> {
    let paced = async |number| {
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(number)
    };
    Ok(Response::new(stream::iter(0..end.into_inner()).then(paced)))
}

async fn sum(numbers: Request<Streaming<u64>>) -> Reply<u64> {
    numbers.into_inner().try_fold(0, async |sum, number| Ok(sum + number)).await.map(Response::new)
}

async fn double(
    numbers: Request<Streaming<u64>>,
) -> Reply<impl Stream<Item = Result<u64, Status>>> {
    Ok(Response::new(numbers.into_inner().map_ok(|number| number * 2)))
}

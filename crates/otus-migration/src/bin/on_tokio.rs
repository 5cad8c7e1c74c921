//! The service's `main`.

use service::{App, Outcome};
use tokio::{net::TcpListener, runtime::Runtime};

fn main() -> Outcome {
    Runtime::new()?.block_on(async {
        let App { web, grpc, sockets, tls, stop } = App::start().await?;
        let [plain, secure] = sockets.map(TcpListener::from_std);
        let web = axum::serve(plain?, web.into_make_service_with_connect_info::<service::Addr>());
        let grpc = service::serve_with_tonic(secure?, grpc, tls, stop.clone());
        let (web, grpc) = tokio::join!(web.with_graceful_shutdown(stop), grpc);
        web?;
        Ok(grpc?)
    })
}

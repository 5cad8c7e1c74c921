//! The service's `main`.

use otus::{ThreadPool, compat::hyper::serve, net::TcpListener};
use service::{App, Outcome};

fn main() -> Outcome {
    ThreadPool::builder().with_tokio().run(async |io| {
        let App { web, grpc, sockets, tls, stop } = App::start().await?;
        let [plain, secure] = sockets.map(|socket| TcpListener::from_std(&io, socket));
        let web = serve(plain?, web);
        let grpc = serve(secure?, grpc).tls(&tls.into()).with_graceful_shutdown(stop.clone());
        let (web, grpc) = tokio::join!(web.with_graceful_shutdown(stop), grpc);
        web?;
        Ok(grpc?)
    })
}

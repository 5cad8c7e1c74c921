//! gRPC's own Python library as the client.

use std::future::pending;
use std::process::Command;

use axum::routing::post;
use otus::compat::hyper::serve;
use otus::net::TcpListener;
use otus::{Executor, ThreadPool};
use tonic::service::Routes;

use crate::support::*;

fn run_client(case: &'static str) {
    on_every_backend(move |backend| {
        needs_real("Python");
        let pool = ThreadPool::builder().backend(backend).with_tokio().build().unwrap();
        let (_reporter, health) = tonic_health::server::health_reporter();
        let app = Routes::new(health).into_axum_router().route("/test/Stuck", post(pending::<()>));
        let listener = TcpListener::bind(&pool, loopback()).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        pool.spawn(serve(listener, app));
        // Debian's packages are for this interpreter, and not for one that is earlier on the path.
        let mut python = Command::new("/usr/bin/python3");
        let output = python.args(["-c", include_str!("grpc_client.py"), &address, case]).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        pool.stop();
    });
}

#[test]
#[ignore = "needs python3-grpcio"]
fn one_channel_carries_hundreds_of_subscriptions() {
    run_client("subscriptions");
}

#[test]
#[ignore = "needs python3-grpcio"]
fn the_server_ends_an_overdue_call_before_and_during_its_response() {
    run_client("deadlines");
}

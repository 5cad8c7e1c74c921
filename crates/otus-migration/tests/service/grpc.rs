//! tonic, behind mutual TLS.

use std::io::ErrorKind;

use axum::http::uri::PathAndQuery;
use futures_util::{TryStreamExt, stream};
use otus::compat::hyper::Connector;
use otus::{IoContext, ThreadPool};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tonic::client::Grpc;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::authority::{Authority, Issued};
use crate::running::*;
use crate::support::*;

fn connect_as(service: &Service, client: Option<&Issued>) -> Channel {
    let authority = Certificate::from_pem(service.authority.own().certificate);
    let mut tls = ClientTlsConfig::new().domain_name("localhost").ca_certificate(authority);
    if let Some(Issued { certificate, key }) = client {
        tls = tls.identity(Identity::from_pem(certificate, key));
    }
    let endpoint = Endpoint::from_shared(format!("https://{}", service.grpc)).unwrap();
    endpoint.tls_config(tls).unwrap().connect_lazy()
}

fn connect(service: &Service) -> Channel {
    connect_as(service, Some(&service.authority.issue("alice")))
}

/// Makes a call of any kind.
macro_rules! call {
    ($channel:expr, $kind:ident, $method:literal, $request:expr) => {
        async {
            let mut client = Grpc::new($channel.clone());
            client.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let path = PathAndQuery::from_static(concat!("/test.Service/", $method));
            let response = client.$kind($request, path, ProstCodec::default()).await?;
            Ok::<_, Status>(response.into_inner())
        }
    };
}

async fn certificate_seen(channel: &Channel) -> Result<Vec<u8>, Status> {
    call!(channel, unary, "Certificate", Request::new(())).await
}

async fn sleep(channel: &Channel, millis: u64) -> Result<(), Status> {
    call!(channel, unary, "Sleep", Request::new(millis)).await
}

fn der(issued: &Issued) -> Vec<u8> {
    CertificateDer::from_pem_slice(issued.certificate.as_bytes()).unwrap().to_vec()
}

#[test]
fn a_call_knows_its_clients_address_and_certificate() {
    on_both(async |service| {
        let alice = service.authority.issue("alice");
        let channel = connect_as(service, Some(&alice));
        assert_eq!(certificate_seen(&channel).await.unwrap(), der(&alice));
        let address: String = call!(channel, unary, "Address", Request::new(())).await.unwrap();
        assert!(address.starts_with("127.0.0.1:") && address != service.grpc.to_string());
    });
}

#[test]
fn a_client_without_a_trusted_certificate_is_refused() {
    on_both(async |service| {
        for client in [None, Some(&Authority::new("other").issue("mallory"))] {
            assert!(sleep(&connect_as(service, client), 0).await.is_err());
        }
        sleep(&connect(service), 0).await.unwrap();
    });
}

#[test]
fn calls_stream_in_each_direction_and_in_both() {
    on_both(async |service| {
        let channel = connect(service);
        let counted: Streaming<u64> =
            call!(channel, server_streaming, "Count", Request::new(5u64)).await.unwrap();
        assert_eq!(counted.try_collect::<Vec<u64>>().await.unwrap(), [0, 1, 2, 3, 4]);

        let numbers = Request::new(stream::iter(1..=1000u64));
        let sum: u64 = call!(channel, client_streaming, "Sum", numbers).await.unwrap();
        assert_eq!(sum, 500_500);

        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        let numbers = Request::new(stream::poll_fn(move |cx| receiver.poll_recv(cx)));
        let mut doubled: Streaming<u64> =
            call!(channel, streaming, "Double", numbers).await.unwrap();
        for number in 1..=20u64 {
            sender.send(number).unwrap();
            assert_eq!(doubled.message().await.unwrap(), Some(number * 2));
        }
        drop(sender);
        assert_eq!(doubled.message().await.unwrap(), None);
    });
}

#[test]
fn the_server_ends_a_call_at_its_deadline() {
    on_both(async |service| {
        // hyper's client, since tonic's would end the call itself.
        let pool = ThreadPool::new(1).unwrap();
        let tls = service.authority.client().identity(service.authority.issue("bob").identity());
        let client = Connector::new(&pool).tls(&tls.build().unwrap()).into_client();
        let origin = format!("https://localhost:{}", service.grpc.port()).parse().unwrap();
        let mut client = Grpc::with_origin(client, origin);
        // tonic's server departs from gRPC's specification here.
        let overdue = if service.is_on_otus { Code::DeadlineExceeded } else { Code::Cancelled };
        for (millis, timeout, code) in [(3_600_000u64, 10 * MS, overdue), (1, FOREVER, Code::Ok)] {
            let (mut request, codec) = (Request::new(millis), ProstCodec::<u64, ()>::default());
            request.set_timeout(timeout);
            client.ready().await.unwrap();
            let outcome =
                client.unary(request, "/test.Service/Sleep".parse().unwrap(), codec).await;
            assert_eq!(outcome.map_or_else(|status| status.code(), |_| Code::Ok), code);
        }
    });
}

#[test]
fn a_handlers_own_call_has_a_deadline() {
    on_both(async |service| {
        assert_eq!(service.get("/sleep/1/60000").await.text().await.unwrap(), "Ok");
        // The client's timer gives the first of these, and Otus's server the second.
        let code = service.get("/sleep/3600000/10").await.text().await.unwrap();
        assert!(code == "Cancelled" || service.is_on_otus && code == "DeadlineExceeded", "{code}");
    });
}

#[test]
fn a_connectors_channel_has_its_tls_and_tonics_timeouts() {
    on_both(async |service| {
        let pool = ThreadPool::builder().threads(1).with_tokio().build().unwrap();
        let alice = service.authority.issue("alice");
        let tls = service.authority.client().identity(alice.identity()).build().unwrap();
        let connector = Connector::new(&pool).tls(&tls);
        let uri = format!("https://localhost:{}", service.grpc.port());
        let channel = connector.clone().channel(&uri).await.unwrap();
        assert_eq!(certificate_seen(&channel).await.unwrap(), der(&alice));
        let hasty = connector.channel_with(&uri, |endpoint| endpoint.timeout(MS)).await.unwrap();
        assert_eq!(sleep(&hasty, 3_600_000).await.unwrap_err().code(), Code::Cancelled);
    });
}

#[test]
fn a_channel_that_cannot_be_made_says_why() {
    on_every_backend(|backend| {
        let closed = std::net::TcpListener::bind(loopback()).unwrap().local_addr().unwrap();
        let refusal = |ctx: &IoContext, uri: &str| {
            let error = ctx.block_on(Connector::new(ctx).channel(uri)).unwrap().unwrap_err();
            (error.kind(), error.to_string())
        };
        let (kind, message) = refusal(&shared(backend), &format!("http://{closed}"));
        assert!(kind == ErrorKind::Unsupported && message.contains("with_tokio"), "{message}");
        let ctx = IoContext::builder().backend(backend).with_tokio().build().unwrap();
        let (kind, message) = refusal(&ctx, &format!("http://{closed}"));
        assert!(kind == ErrorKind::ConnectionRefused && message.contains("refused"), "{message}");
        for uri in ["", "a b", "127.0.0.1:1", "ftp://127.0.0.1", "/path"] {
            assert_eq!(refusal(&ctx, uri).0, ErrorKind::InvalidInput, "{uri}");
        }
    });
}

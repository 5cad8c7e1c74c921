//! The system is asked only about `localhost` and numbers, which need no DNS.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::task::Poll;

use otus::net::Resolver;
use otus::{CancelToken, FutureExt, is_cancelled};

use crate::mock::*;
use crate::support::*;

fn mocked(ctx: &Ctx) -> Resolver {
    Resolver::with_service(ctx, Names::new(ctx, &["127.0.0.2", "::1", "127.0.0.2"]))
}

#[test]
fn the_system_resolves_localhost_both_ways_in_every_style() {
    on_every_context(|ctx| {
        let resolver = Resolver::new(&ctx);
        let by_handler = submitted(&*ctx, resolver.resolve("localhost:80"));
        assert_eq!(ctx.run(), 1);
        let addresses = by_handler.try_recv().unwrap().unwrap();
        assert!(addresses.iter().all(|address| address.ip().is_loopback() && address.port() == 80));
        assert!(addresses.contains(&([127, 0, 0, 1], 80).into()));
        assert_eq!(ctx.wait_for(resolver.resolve(" LocalHost.:80\n")).unwrap().unwrap(), addresses);
        let name = ctx.block_on(resolver.reverse(Ipv4Addr::LOCALHOST.into())).unwrap();
        // Windows gives the machine's name.
        assert!(name.starts_with("localhost") || cfg!(windows) && !name.is_empty(), "{name}");
    });
}

#[test]
fn numbers_are_not_looked_up() {
    on_every_context(|ctx| {
        for text in ["127.0.0.9:0", "[::1]:65535", "[fe80::1%3]:80"] {
            let expected: SocketAddr = text.parse().unwrap();
            assert_eq!(ctx.block_on(mocked(&ctx).resolve(text)).unwrap(), [expected]);
        }
    });
}

#[test]
fn a_port_may_be_the_name_of_a_service() {
    if cfg!(unix) && !std::path::Path::new("/etc/services").exists() {
        return skip("the system has no list of services");
    }
    on_every_context(|ctx| {
        let resolve = |target| ctx.block_on(mocked(&ctx).resolve(target));
        assert_eq!(resolve("127.0.0.1:HTTP").unwrap()[0].port(), 80);
        let error = resolve("127.0.0.1:no-such-service").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NotFound);
        assert!(error.to_string().contains("no-such-service"), "{error}");
    });
}

#[test]
fn a_service_of_the_users_answers_in_its_own_order_without_repeats() {
    on_every_context(|ctx| {
        let resolver = mocked(&ctx);
        let found = ctx.block_on(resolver.resolve("host.test:7")).unwrap();
        assert_eq!(format!("{found:?}"), "[127.0.0.2:7, [::1]:7]");
        assert_eq!(ctx.block_on(resolver.reverse(found[1].ip())).unwrap(), "host.test");
    });
}

#[test]
fn an_unknown_name_or_address_is_not_found_and_is_named_in_the_error() {
    on_every_context(|ctx| {
        let resolver = Resolver::with_service(&ctx, Names::new(&ctx, &[]));
        for (error, subject) in [
            (ctx.block_on(resolver.resolve("other.test:7")).unwrap_err(), "other.test"),
            (ctx.block_on(resolver.resolve("host.test:7")).unwrap_err(), "host.test"),
            (ctx.block_on(resolver.connect("other.test:7")).unwrap_err(), "other.test"),
            (ctx.block_on(resolver.reverse([127, 0, 0, 9].into())).unwrap_err(), "127.0.0.9"),
        ] {
            assert_eq!(error.kind(), ErrorKind::NotFound);
            assert!(error.to_string().contains(subject), "{error}");
        }
    });
}

#[test]
fn a_malformed_target_is_refused_with_its_cause() {
    on_every_context(|ctx| {
        let long = "a".repeat(100_000) + ":1";
        for (target, cause) in [
            ("", "no port"),
            ("host.test", "no port"),
            ("host.test:", "no port"),
            ("[::1]", "no port"),
            (":80", "no host"),
            ("host.test:65536", "65535"),
            ("host.test:-1", "65535"),
            ("::1:80", "brackets"),
            ("[host.test]:80", "brackets"),
            ("[::x]:80", "invalid IPv6"),
            ("host\0.test:80", "character"),
            ("host\n.test:80", "character"),
            ("http://host.test:80", "character"),
            (&long, "254"),
        ] {
            let error = ctx.block_on(mocked(&ctx).resolve(target)).unwrap_err();
            let text = error.to_string();
            assert_eq!(error.kind(), ErrorKind::InvalidInput, "{text}");
            assert!(text.contains(cause) && text.len() < 200 && !text.contains('\n'), "{text}");
        }
    });
}

#[test]
fn a_look_up_that_hangs_holds_up_no_other_no_cancel_and_no_teardown() {
    on_every_context(|ctx| {
        let resolver = mocked(&ctx);
        let hanging = || started(resolver.resolve("slow.test:7"));
        let (first, second) = (hanging(), hanging());
        ctx.poll();
        assert!(!ctx.stopped());
        assert_eq!(ctx.block_on(resolver.resolve("host.test:7")).unwrap().len(), 2);
        assert_eq!(ctx.block_on(first.cancel_after(MS)).unwrap_err().kind(), ErrorKind::TimedOut);

        let unpolled = resolver.resolve("host.test:7");
        resolver.cancel();
        assert!(is_cancelled(&ctx.block_on(second).unwrap_err()));
        assert!(is_cancelled(&ctx.block_on(unpolled).unwrap_err()));

        let mut last = hanging();
        drop(ctx);
        assert!(matches!(poll_once(&mut last), Poll::Ready(Err(error)) if is_cancelled(&error)));
    });
}

#[test]
fn a_fired_scope_fails_a_look_up_whose_answer_is_ready() {
    on_every_context(|ctx| {
        let token = CancelToken::new();
        token.cancel();
        let lookup = Resolver::new(&ctx).resolve("127.0.0.1:7").with_cancel(&token);
        assert!(is_cancelled(&ctx.block_on(lookup).unwrap_err()));
    });
}

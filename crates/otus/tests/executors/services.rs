use std::io::{self, ErrorKind};
use std::sync::{Arc, Barrier, Mutex};

use otus::{Executor, Handle, IoContext, Service};

use crate::fixtures::{Log, OnDrop, once, panic_of};
use crate::support::{on_every_context, thread};

#[derive(Debug)]
struct Plain(u32);

impl Service for Plain {}

/// Logs its end. Each `N` is a service of its own.
struct Numbered<const N: u8> {
    log: Log<String>,
    _held: (Handle, Mutex<OnDrop>),
}

impl<const N: u8> Numbered<N> {
    fn new(handle: &Handle, log: &Log<String>) -> Self {
        Self { log: log.clone(), _held: (handle.clone(), log.on_drop(format!("drop {N}")).into()) }
    }
}

impl<const N: u8> Service for Numbered<N> {
    fn shut_down(&self) {
        self.log.push(format!("shut down {N}"));
        assert_ne!(N, 13, "unlucky");
    }
}

#[test]
fn a_context_has_one_instance_of_each_service() {
    on_every_context(|ctx| {
        assert!(!ctx.has_service::<Plain>());
        let first = ctx.service(|_| Ok(Plain(1))).unwrap();
        assert!(Arc::ptr_eq(&first, &ctx.service(|_| Ok(Plain(2))).unwrap()));
        assert!(ctx.has_service::<Plain>());
        let error = ctx.add_service(Plain(3)).unwrap_err();
        assert!(error.kind() == ErrorKind::AlreadyExists && error.to_string().contains("Plain"));
        assert_eq!(ctx.sibling().add_service(Plain(4)).unwrap().0, 4);
    });
}

#[test]
fn services_end_in_reverse_order_around_the_handlers() {
    on_every_context(|ctx| {
        let (log, handle) = (Log::new(), ctx.handle());
        ctx.service(|ctx| {
            ctx.service(|ctx| Ok(Numbered::<1>::new(ctx, &log)))?;
            Ok(Numbered::<2>::new(ctx, &log))
        })
        .unwrap();
        let held = log.on_drop("handler".to_owned());
        ctx.post(move || drop(held));
        drop(ctx);
        assert_eq!(log.take(), ["shut down 2", "shut down 1", "handler", "drop 2", "drop 1"]);
        assert!(otus::is_cancelled(&handle.add_service(Plain(1)).unwrap_err()));
    });
}

#[test]
fn a_panic_at_shutdown_skips_nothing() {
    on_every_context(|ctx| {
        let log = Log::new();
        ctx.add_service(Numbered::<1>::new(&ctx, &log)).unwrap();
        ctx.add_service(Numbered::<13>::new(&ctx, &log)).unwrap();
        let held = log.on_drop("handler".to_owned());
        ctx.post(move || drop(held));
        assert!(panic_of(|| drop(ctx)).contains("unlucky"));
        assert_eq!(log.take(), ["shut down 13", "shut down 1", "handler", "drop 13", "drop 1"]);
    });
}

#[test]
fn a_failed_creation_can_be_tried_again() {
    once(|| {
        let ctx = IoContext::new().unwrap();
        let failed = ctx.service::<Plain>(|_| Err(io::Error::other("no")));
        assert_eq!(failed.unwrap_err().to_string(), "no");
        assert_eq!(panic_of(|| ctx.service::<Plain>(|_| panic!("no"))), "no");
        let circular = ctx.service(|ctx| Ok(Plain(ctx.service(|_| Ok(Plain(1)))?.0)));
        assert_eq!(circular.unwrap_err().kind(), ErrorKind::Deadlock);
        assert_eq!(ctx.service(|_| Ok(Plain(2))).unwrap().0, 2);
    });
}

#[test]
fn racing_callers_create_one_service() {
    once(|| {
        let (ctx, log, start) = (IoContext::new().unwrap(), Log::new(), Barrier::new(4));
        let create = |_: &Handle| {
            log.push(());
            (0..100).for_each(|_| thread::yield_now());
            Ok(Plain(1))
        };
        let race = || (start.wait(), ctx.service(create).unwrap());
        thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(race)));
        assert_eq!(log.take().len(), 1);
    });
}

#[test]
fn services_are_dropped_although_a_handler_panics_as_it_is_dropped() {
    on_every_context(|ctx| {
        let (log, held) = (Log::new(), OnDrop::new(|| panic!("in a destructor")));
        ctx.add_service(Numbered::<1>::new(&ctx, &log)).unwrap();
        ctx.post(move || drop(held));
        assert_eq!(panic_of(|| drop(ctx)), "in a destructor");
        assert_eq!(log.take(), ["shut down 1", "drop 1"]);
    });
}

#[test]
fn services_that_need_each_other_fail_on_two_threads_as_on_one() {
    #[derive(Debug)]
    struct Other;
    impl Service for Other {}

    once(|| {
        let (ctx, both_begun) = (IoContext::new().unwrap(), Barrier::new(2));
        let plain = |ctx: &Handle| ctx.service(|_| Ok(Other)).map(|_| Plain(1));
        let other = |ctx: &Handle| ctx.service(|_| Ok(Plain(2))).map(|_| Other);
        let errors = thread::scope(|threads| {
            let first =
                threads.spawn(|| ctx.service(|ctx| (both_begun.wait(), plain(ctx)).1).err());
            [ctx.service(|ctx| (both_begun.wait(), other(ctx)).1).err(), first.join().unwrap()]
        });
        let kinds: Vec<_> = errors.iter().flatten().map(io::Error::kind).collect();
        assert_eq!(kinds, [ErrorKind::Deadlock]);
    });
}

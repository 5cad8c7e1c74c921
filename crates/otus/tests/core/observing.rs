use std::io::Write;
use std::sync::mpsc;
use std::time::Instant;

use otus::{Backend, Executor, IoContext, time};

use crate::support::*;

#[test]
fn counters_follow_jobs_operations_and_the_pool() {
    on_every_context(|ctx| {
        let (stream, mut peer) = with_peer(&ctx);
        let nap = started(time::sleep(&ctx, FOREVER));
        ctx.submit(stream.recv(), drop);
        ctx.spawn(std::future::pending::<()>());
        assert_eq!(ctx.poll(), 1);
        let waiting = ctx.counters();
        assert_eq!((waiting.jobs, waiting.operations_in_flight, waiting.steals), (1, 2, 0));
        assert_eq!(
            waiting.submissions > 0,
            matches!(ctx.backend(), Backend::IoUring | Backend::Iocp)
        );

        drop(nap);
        peer.write_all(b"x").unwrap();
        ctx.run_one();
        let done = ctx.counters();
        assert_eq!((done.jobs, done.operations_in_flight), (2, 0));
        assert!(waiting.system_calls > 0 && done.pool_bytes > 0);
    });
}

#[test]
fn counters_follow_live_tasks_and_queued_jobs() {
    on_every_context(|ctx| {
        let handle = ctx.handle();
        let gauges = move || (handle.counters().live_tasks, handle.counters().queued_jobs);
        let waiting = [(); 3].map(|()| ctx.spawn(std::future::pending::<()>()));
        ctx.post(|| {});
        assert_eq!(gauges(), (3, 4));
        ctx.block_on(async {
            ctx.call(|| {}).await.unwrap();
            assert_eq!(gauges(), (3, 0));
            waiting[0].cancel();
            assert_eq!(thread::scope(|threads| threads.spawn(&gauges).join()).unwrap(), (3, 1));
            ctx.call(|| {}).await.unwrap();
            assert_eq!(gauges(), (2, 0));
        });
        ctx.post(|| {});
        drop(ctx);
        assert_eq!(gauges(), (0, 0));
    });
}

#[test]
fn busy_time_counts_a_job_while_it_runs_and_not_the_sleeps() {
    on_every_context(|ctx| {
        let handle = ctx.handle();
        let job = ctx.call(move || {
            thread::sleep(20 * MS);
            handle.counters().busy_time
        });
        assert!(ctx.block_on(job).unwrap() >= 20 * MS);
        let before = ctx.counters().busy_time;
        thread::sleep(MS);
        assert_eq!(ctx.counters().busy_time, before);

        // A loaded machine may hold the thread up at any point, but not in every round.
        let mostly_sleeps = || {
            let before = ctx.counters().busy_time;
            ctx.block_on(otus::time::sleep(&ctx, 20 * MS)).unwrap();
            ctx.counters().busy_time - before < 10 * MS
        };
        assert!((0..100).any(|_| mostly_sleeps()));
    });
}

#[test]
fn taking_a_blocked_threads_job_counts_as_a_steal() {
    on_every_backend(|backend| {
        let ctx = shared(backend);
        let handle = ctx.handle();
        ctx.post(move || {
            let (sender, ran) = mpsc::channel();
            handle.post(move || sender.send(()).unwrap());
            ran.recv().unwrap();
        });
        thread::scope(|threads| {
            threads.spawn(|| ctx.run().unwrap());
            ctx.run().unwrap();
        });
        assert!(ctx.counters().steals >= 1);
    });
}

#[test]
fn only_a_handler_that_overruns_the_threshold_is_reported() {
    for (threshold, expected) in [(2 * MS, 1), (FOREVER, 0)] {
        let (sender, reports) = mpsc::channel();
        let ctx = IoContext::builder()
            .on_slow_handler(threshold, move |slow| sender.send(slow).unwrap())
            .build()
            .unwrap();
        ctx.post(|| {
            let until = Instant::now() + 2 * MS;
            while Instant::now() < until {}
        });
        ctx.run().unwrap();
        let ended = reports.try_iter().filter(|slow| !slow.is_stuck);
        assert_eq!(ended.filter(|slow| slow.elapsed >= 2 * MS).count(), expected);
    }
}

#[cfg(feature = "tracing")]
#[test]
fn a_handlers_span_names_its_operation_source_strand_and_cause() {
    use std::fmt::Debug;
    use std::sync::{Arc, Mutex};

    use tracing::field::Field;
    use tracing::span::{Attributes, Id, Record};
    use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

    /// What was said about each span, in the order in which they were opened.
    #[derive(Clone, Default)]
    struct Notes(Arc<Mutex<Vec<(Id, String)>>>);
    impl Notes {
        fn add(&self, span: &Id, note: String) {
            self.0.lock().unwrap().iter_mut().rfind(|(id, _)| id == span).unwrap().1 += &note;
        }
    }
    impl<S: tracing::Subscriber> Layer<S> for Notes {
        fn on_new_span(&self, attributes: &Attributes<'_>, span: &Id, cx: Context<'_, S>) {
            self.0.lock().unwrap().push((span.clone(), String::new()));
            self.on_record(span, &Record::new(attributes.values()), cx);
        }
        fn on_record(&self, span: &Id, values: &Record<'_>, _: Context<'_, S>) {
            values.record(&mut |field: &Field, value: &dyn Debug| {
                self.add(span, format!("{field}={value:?} "))
            });
        }
        fn on_follows_from(&self, span: &Id, cause: &Id, _: Context<'_, S>) {
            self.add(span, format!("cause={cause:?} "));
        }
    }

    in_child_process(|| {
        let notes = Notes::default();
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(notes.clone()))
            .unwrap();
        let ctx = IoContext::new().unwrap();
        let strand = otus::Strand::new(ctx.handle());
        let line = line!() + 1;
        ctx.submit(time::sleep(&ctx, MS), move |_| strand.post(|| {}));
        ctx.run().unwrap();

        let notes = notes.0.lock().unwrap();
        let [(first_id, first), (_, second)] = &notes[..] else { panic!("{notes:?}") };
        let place = format!("observing.rs:{line}:");
        assert!(
            ["submit", "Sleep", &place].iter().all(|word| first.contains(word))
                && !first.contains("strand="),
            "{first}"
        );
        assert!(
            ["post", "strand=", &place, &format!("cause={first_id:?}")]
                .iter()
                .all(|word| second.contains(word)),
            "{second}"
        );
    });
}

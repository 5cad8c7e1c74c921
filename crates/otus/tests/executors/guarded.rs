use std::cell::Cell;
use std::sync::Arc;

use otus::{Executor, Guarded, Job, Strand};

use crate::fixtures::{Custom, Log, once, panic_of};
use crate::support::{on_every_backend, on_every_context, shared};

#[test]
fn a_value_that_is_only_send_can_be_shared() {
    fn is_shareable<T: Clone + Send + Sync>() {}
    is_shareable::<Guarded<Cell<u8>>>();
}

#[test]
fn with_panics_off_the_strand_whatever_the_executor_claims() {
    once(|| {
        let executor = Custom::new(true, Job::run);
        let number = Strand::new(executor.clone()).guard(0);
        assert!(panic_of(|| number.with(|_| ())).contains("off its strand"));
        let elsewhere = Strand::new(executor).call(move || number.with(|_| ()));
        assert!(elsewhere.wait().unwrap().unwrap_err().to_string().contains("off its strand"));
    });
}

#[test]
fn with_panics_when_reentered_and_works_afterwards() {
    on_every_context(|ctx| {
        let number = Strand::new(ctx.handle()).guard(1);
        let (direct, dispatched) = (number.clone(), number.clone());
        let tasks = [
            number.call(move |_| direct.with(|_| ())),
            number.call(move |_| {
                dispatched.strand().clone().dispatch(move || dispatched.with(|_| ()))
            }),
        ];
        for task in tasks {
            assert!(ctx.block_on(task).unwrap_err().to_string().contains("re-entered"));
        }
        assert_eq!(ctx.block_on(number.call(|number| *number)).unwrap(), 1);
    });
}

#[test]
fn a_nested_loop_is_outside_the_strand() {
    on_every_backend(|backend| {
        let (ctx, log) = (Arc::new(shared(backend)), Log::new());
        let strand = Strand::new(ctx.handle());
        let (number, nested, inner) = (strand.guard(0), ctx.clone(), log.clone());
        strand.clone().post(move || {
            let (same, dispatched) = (strand.clone(), inner.writer("dispatched"));
            nested.post(move || same.dispatch(dispatched));
            strand.post(inner.writer("posted"));
            nested.poll().unwrap();
            let waited = panic_of(|| nested.wait_for(async { number.with(|_| ()) }));
            assert!(waited.contains("off its strand"));
            number.with(|_| inner.push("returned"));
        });
        ctx.run().unwrap();
        assert_eq!(log.take(), ["returned", "posted", "dispatched"]);
    });
}

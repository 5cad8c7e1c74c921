//! Handler tracking. Without the `tracing` feature, each function returns what it is given.

cfg_select! {
    feature = "tracing" => {
        use std::panic::Location;
        use std::pin::Pin;
        use std::task::{Context, Poll};

        use pin_project_lite::pin_project;
        use tracing::span::Entered;
        use tracing::{Span, field, trace_span};

        use crate::executor::presence;

        /// The span has no parent, or a chain of handlers would keep all its ancestors open.
        #[track_caller]
        fn open(call: &'static str, operation: Option<&'static str>) -> Span {
            let location = Location::caller();
            let span = trace_span!(target: "otus", parent: None, "handler", call, operation, %location, strand = field::Empty);
            if !span.is_disabled() {
                span.follows_from(Span::current());
            }
            span
        }

        fn enter(span: &Span) -> Entered<'_> {
            if !span.is_disabled() {
                span.record("strand", presence::innermost_strand());
            }
            span.enter()
        }

        #[track_caller]
        pub(super) fn handler(call: &'static str, handler: impl FnOnce()) -> impl FnOnce() {
            // Boxed so that a small handler still fits inside its job.
            let span = Some(open(call, None)).filter(|span| !span.is_disabled()).map(Box::new);
            move || {
                let _entered = span.as_deref().map(enter);
                handler();
            }
        }

        #[track_caller]
        pub(super) fn task<F>(
            call: &'static str,
            operation: Option<&'static str>,
            future: F,
        ) -> Traced<F> {
            Traced { future, span: open(call, operation) }
        }

        pin_project! {
            pub(super) struct Traced<F> {
                #[pin]
                future: F,
                span: Span,
            }
        }

        impl<F: Future> Future for Traced<F> {
            type Output = F::Output;

            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
                let this = self.project();
                let _entered = enter(this.span);
                this.future.poll(cx)
            }
        }
    }
    _ => {
        #[inline(always)]
        pub(super) fn handler<H>(_call: &'static str, handler: H) -> H {
            handler
        }

        #[inline(always)]
        pub(super) fn task<F>(_call: &'static str, _operation: Option<&str>, future: F) -> F {
            future
        }
    }
}

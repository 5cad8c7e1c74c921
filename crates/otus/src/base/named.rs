//! The boilerplate of a public operation.

/// Makes `$name` an [`Operation`](crate::Operation), with `$poll` as its `poll`, and `Debug`.
macro_rules! operation {
    ($name:ident $(<$generic:ident: $bound:path>)? => $output:ty, |$this:ident, $cx:ident| $poll:expr) => {
        impl$(<$generic: $bound>)? Future for $name$(<$generic>)? {
            type Output = $output;

            #[inline(always)]
            fn poll(self: std::pin::Pin<&mut Self>, $cx: &mut std::task::Context<'_>) -> std::task::Poll<$output> {
                let $this = self.get_mut();
                $crate::base::waits::operation::<Self, _>(#[inline(always)] || $poll)
            }
        }

        impl$(<$generic: $bound>)? $crate::Operation for $name$(<$generic>)? $(where $generic: 'static)? {}

        impl$(<$generic: $bound>)? std::fmt::Debug for $name$(<$generic>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use operation;

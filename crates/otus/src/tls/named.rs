//! The boilerplate of an operation that is generic over its transport.

macro_rules! tls_operation {
    ($name:ident<S $(, $buffer:ident: $bound:path)?> => $output:ty, |$this:ident, $cx:ident| $poll:expr) => {
        impl<S: Stream $(, $buffer: $bound)?> Future for $name<S $(, $buffer)?> {
            type Output = $output;

            fn poll(self: std::pin::Pin<&mut Self>, $cx: &mut std::task::Context<'_>) -> std::task::Poll<$output> {
                let $this = self.get_mut();
                $poll
            }
        }

        impl<S: Stream $(, $buffer: $bound)?> $crate::Operation for $name<S $(, $buffer)?> $(where $buffer: 'static)? {}

        impl<S: Stream $(, $buffer)?> std::fmt::Debug for $name<S $(, $buffer)?> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
pub(super) use tls_operation;

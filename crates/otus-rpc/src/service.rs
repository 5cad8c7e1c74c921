//! The declaration of a service.

/// Declares a service: the trait that its server implements, and its two clients.
///
/// ```
/// # #[derive(Debug, serde::Serialize, serde::Deserialize, thiserror::Error)]
/// # #[error("refused")]
/// # pub struct Refused;
/// #[derive(Debug, PartialEq, PartialOrd)]
/// pub enum Role { Guest, Admin }
///
/// otus_rpc::service! {
///     /// Keeps notes.
///     pub trait Notes {
///         type Error = Refused;
///         type Requirement = Role;
///
///         /// Answers at once, on an I/O thread.
///         1 => fn count(prefix: &str) -> u64, requires Role::Guest;
///         /// Awaits, while the connection's other calls go on.
///         2 => async fn next_note(after: u64) -> String, requires Role::Guest;
///         /// Runs on a worker.
///         3 => blocking fn compact(), requires Role::Admin;
///         /// Answers with any number of strings.
///         4 => stream fn notes(prefix: &str) -> String, requires Role::Guest;
///     }
///     /// Calls [`Notes`].
///     pub struct NotesClient;
///     /// Calls [`Notes`], and blocks.
///     pub struct BlockingNotesClient;
/// }
/// assert_eq!(NotesClient::MESSAGES[2].name(), "compact");
/// ```
///
/// The trait has:
///
/// - `type State`, which each connection has one of.
/// - A method for each call, such as `fn count(&self, session: &Session<Self::State>, prefix: &str)
///   -> Result<u64, Refused>`. Write an `async` one as `async fn`, and a `blocking` one as `fn`.
///   A `stream` one is an `async fn` that takes a last argument, `&mut` [`ItemSender<String>`], and
///   returns `Result<(), Refused>`. Its caller gets [`Items`], or [`BlockingItems`].
/// - `fn authorize(&self, session: &Session<Self::State>, message: &Message<Role>) -> Result<(),
///   Refused>`, which is asked before each call's body is decoded.
/// - `fn into_server(self, handle: &Handle) -> Server<Self::State>`, which is provided.
///
/// `type Requirement` is optional. With it, every call must say what it `requires`, as a constant,
/// and `authorize` must be written. Without it, `authorize` allows everything unless overridden.
///
/// Each client has a method for each call, and `new`, `connect`, `channel` and `with_timeout`. The
/// first also has `MESSAGES`. The error type is `Serialize + DeserializeOwned + Display`, as are
/// results but for `Display`. Arguments may borrow, as `&str` does.
///
/// Id 0 is the ping's, and an id cannot be used twice:
///
/// ```compile_fail,E0080
/// otus_rpc::service! {
///     trait Twice {
///         type Error = String;
///         1 => fn first();
///         1 => fn second();
///     }
///     struct Client;
///     struct BlockingClient;
/// }
/// ```
///
/// ```compile_fail,E0080
/// otus_rpc::service! {
///     trait Zero {
///         type Error = String;
///         0 => fn first();
///     }
///     struct Client;
///     struct BlockingClient;
/// }
/// ```
///
/// [`ItemSender<String>`]: crate::ItemSender
/// [`Items`]: crate::Items
/// [`BlockingItems`]: crate::BlockingItems
#[macro_export]
macro_rules! service {
    (
        $(#[$service_meta:meta])*
        $service_vis:vis trait $service:ident {
            type Error = $error:ty;
            $(type Requirement = $requirement:ty;)?
            $(
                $(#[doc $($doc:tt)+])*
                $id:literal => $($word:ident)+ ($($arg:ident: $arg_type:ty),* $(,)?)
                    $(-> $output:ty)? $(, requires $required:expr)?;
            )+
        }
        $(#[$client_meta:meta])*
        $client_vis:vis struct $client:ident;
        $(#[$blocking_meta:meta])*
        $blocking_vis:vis struct $blocking:ident;
    ) => {
        const _: () = {
            let ids: &[u16] = &[$($id),+];
            $(::std::assert!(
                $crate::__service::is_unique($id, ids),
                ::std::concat!("message id ", $id, " is used twice, or is 0, which is the ping"),
            );)+
        };

        $(#[$service_meta])*
        $service_vis trait $service: ::std::marker::Send + ::std::marker::Sync + 'static {
            /// What the server keeps for each connection.
            type State: ::std::marker::Send + ::std::marker::Sync + 'static;

            $crate::__service_part!(authorize $error $(, $requirement)?);

            $($crate::__service_part! {
                handler [$($word)+] $(#[doc $($doc)+])* ($($arg: $arg_type),*)
                    -> $crate::__service_part!(or_unit $($output)?), $error
            })+

            /// A server that answers calls with this value, using `handle`'s timers.
            fn into_server(self, handle: &$crate::__service::Handle) -> $crate::Server<Self::State>
            where
                Self: ::std::marker::Sized,
            {
                let service = ::std::sync::Arc::new(self);
                $crate::__service::server(handle, move |request| {
                    let id = request.frame.header.message_id;
                    $(if id == $id {
                        let message =
                            $crate::__service_part!(message $id [$($word)+] $($required)?);
                        request.name(message.name());
                        let allowed = $service::authorize(&*service, request.session, &message);
                        if allowed.is_err() {
                            request.answer.result(allowed);
                            return ::std::option::Option::None;
                        }
                        return $crate::__service_part!(
                            run [$($word)+] $service service request ($($arg: $arg_type),*)
                        );
                    })+
                    request.unknown(::std::stringify!($service))
                })
            }
        }

        $(#[$client_meta])*
        #[derive(Clone, Debug)]
        $client_vis struct $client($crate::Channel);

        #[allow(dead_code, reason = "a program need not make every call")]
        impl $client {
            /// The service's calls, as declared.
            $client_vis const MESSAGES: &'static [$crate::Message<$($requirement)?>] =
                &[$($crate::__service_part!(message $id [$($word)+] $($required)?)),+];

            /// Connects over TCP, with the default settings. A cancel or a drop abandons the attempt.
            $client_vis async fn connect(
                handle: &$crate::__service::Handle,
                address: ::std::net::SocketAddr,
            ) -> ::std::io::Result<Self> {
                $crate::Channel::connect(handle, address).await.map(Self)
            }

            $crate::__service_part!(client $client_vis $crate::Channel);

            $($crate::__service_part! {
                stub [$($word)+] $id $(#[doc $($doc)+])* ($client_vis) ($($arg: $arg_type),*)
                    -> $crate::Call<$crate::__service_part!(or_unit $($output)?), $error>,
                    or $crate::Items<$crate::__service_part!(or_unit $($output)?), $error>
            })+
        }

        $(#[$blocking_meta])*
        #[derive(Clone, Debug)]
        $blocking_vis struct $blocking($crate::BlockingChannel);

        #[allow(dead_code, reason = "a program need not make every call")]
        impl $blocking {
            /// Connects over TCP, with the default settings.
            $blocking_vis fn connect(address: ::std::net::SocketAddr) -> ::std::io::Result<Self> {
                $crate::BlockingChannel::connect(address).map(Self)
            }

            $crate::__service_part!(client $blocking_vis $crate::BlockingChannel);

            $($crate::__service_part! {
                stub [$($word)+] $id $(#[doc $($doc)+])* ($blocking_vis) ($($arg: $arg_type),*)
                    -> ::std::result::Result<
                        $crate::__service_part!(or_unit $($output)?),
                        $crate::CallError<$error>,
                    >,
                    or $crate::BlockingItems<$crate::__service_part!(or_unit $($output)?), $error>
            })+
        }
    };
}

/// The pieces of [`service!`]. The words of a call, such as `[async fn name]`, pick among them.
#[doc(hidden)]
#[macro_export]
macro_rules! __service_part {
    (or_unit) => { () };
    (or_unit $type:ty) => { $type };

    (message $id:literal [$(async)? $(blocking)? $(stream)? fn $name:ident]
        $($required:expr)?
    ) => {
        $crate::__service::message($id, ::std::stringify!($name), ($($required)?))
    };

    (authorize $error:ty) => {
        /// Decides whether a call may go ahead, before its body is decoded. All may by default.
        fn authorize(
            &self,
            _session: &$crate::Session<Self::State>,
            _message: &$crate::Message,
        ) -> ::std::result::Result<(), $error> {
            ::std::result::Result::Ok(())
        }
    };
    (authorize $error:ty, $requirement:ty) => {
        /// Decides whether a call may go ahead, before its body is decoded.
        fn authorize(
            &self,
            session: &$crate::Session<Self::State>,
            message: &$crate::Message<$requirement>,
        ) -> ::std::result::Result<(), $error>;
    };

    (handler [async fn $name:ident] $(#[$doc:meta])* ($($arg:ident: $type:ty),*)
        -> $output:ty, $error:ty
    ) => {
        $(#[$doc])*
        fn $name(&self, session: &$crate::Session<Self::State>, $($arg: $type),*)
            -> impl ::std::future::Future<Output = ::std::result::Result<$output, $error>>
                + ::std::marker::Send;
    };
    (handler [stream fn $name:ident] $(#[$doc:meta])* ($($arg:ident: $type:ty),*)
        -> $item:ty, $error:ty
    ) => {
        $crate::__service_part! {
            handler [async fn $name] $(#[$doc])*
                ($($arg: $type,)* items: &mut $crate::ItemSender<$item>) -> (), $error
        }
    };
    (handler [$(blocking)? fn $name:ident] $(#[$doc:meta])* ($($arg:ident: $type:ty),*)
        -> $output:ty, $error:ty
    ) => {
        $(#[$doc])*
        fn $name(&self, session: &$crate::Session<Self::State>, $($arg: $type),*)
            -> ::std::result::Result<$output, $error>;
    };

    (run [fn $name:ident] $trait:ident $service:ident $request:ident $arguments:tt) => {{
        $crate::__service_part!(
            answer $trait::$name, $service, $request.session, $request.frame, $request.answer,
            $arguments
        );
        ::std::option::Option::None
    }};
    (run [async fn $name:ident] $trait:ident $service:ident $request:ident $arguments:tt) => {{
        let service = $service.clone();
        $request.defer(|mut call| async move {
            $crate::__service_part!(
                answer $trait::$name, service, &call.session, &call.frame, call.reply.answer(),
                $arguments await
            );
            call.reply
        })
    }};
    (run [stream fn $name:ident] $trait:ident $service:ident $request:ident
        ($($arg:ident: $type:ty),*)
    ) => {{
        let service = $service.clone();
        $request.stream(|mut call, mut items| async move {
            let arguments = call.reply.answer().arguments::<($($type,)*)>(&call.frame);
            if let ::std::option::Option::Some(($($arg,)*)) = arguments {
                let result = $trait::$name(&*service, &call.session, $($arg,)* &mut items).await;
                // Each item is sent as a `Some`, so a `None` marks the end.
                call.reply.answer().result(result.map(|()| ::std::option::Option::<()>::None));
            }
            call.reply
        })
    }};
    (run [blocking fn $name:ident] $trait:ident $service:ident $request:ident $arguments:tt) => {{
        let service = $service.clone();
        $request.offload(move |mut call| {
            $crate::__service_part!(
                answer $trait::$name, service, &call.session, &call.frame, call.reply.answer(),
                $arguments
            );
            call.reply
        })
    }};

    (answer $handler:path, $service:ident, $session:expr, $frame:expr, $answer:expr,
        ($($arg:ident: $type:ty),*) $($await:tt)?
    ) => {
        if let ::std::option::Option::Some(($($arg,)*)) = $answer.arguments::<($($type,)*)>($frame) {
            let result = $handler(&*$service, $session, $($arg),*)$(.$await)?;
            $answer.result(result);
        }
    };

    (client $vis:vis $channel:path) => {
        /// Makes its calls on `channel`.
        $vis fn new(channel: $channel) -> Self {
            Self(channel)
        }

        /// The connection, for pings and for other clients to share.
        $vis fn channel(&self) -> &$channel {
            &self.0
        }

        /// The same connection, with another timeout for the calls made through the result.
        $vis fn with_timeout(&self, timeout: ::std::time::Duration) -> Self {
            Self(self.0.with_timeout(timeout))
        }
    };

    (stub [stream fn $name:ident] $id:literal $(#[$doc:meta])* ($vis:vis)
        ($($arg:ident: $type:ty),*) -> $result:ty, or $items:ty
    ) => {
        $(#[$doc])*
        $vis fn $name(&self, $($arg: $type),*) -> $items {
            self.0.stream($id, &($($arg,)*))
        }
    };
    (stub [$(async)? $(blocking)? fn $name:ident] $id:literal $(#[$doc:meta])* ($vis:vis)
        ($($arg:ident: $type:ty),*) -> $result:ty, or $items:ty
    ) => {
        $(#[$doc])*
        $vis fn $name(&self, $($arg: $type),*) -> $result {
            self.0.call($id, &($($arg,)*))
        }
    };
}

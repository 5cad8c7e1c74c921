//! Socket options, written once. Their macros are for a type with a `with_socket` method.

/// What every socket in a context has, `with_socket` included. It is for a type with an `object` field.
macro_rules! socket_methods {
    ($type:ty) => {
        $crate::io::stream::object_methods!($type);
        $crate::io::lending::lending_method!($type, socket);

        impl $type {
            fn with_socket<T>(
                &self,
                call: impl FnOnce(&$crate::driver::os::Descriptor) -> std::io::Result<T>,
            ) -> std::io::Result<T> {
                self.object.with_descriptor(call)
            }
        }
    };
}
pub(super) use socket_methods;

/// A getter and a setter for each option, which call those of the same names in `os`.
macro_rules! options {
    ($type:ty; $($what:literal $get:ident, $set:ident: $value:ty;)*) => {
        impl $type {$(
            #[doc = concat!("Reads ", $what, ".")]
            pub fn $get(&self) -> std::io::Result<$value> {
                self.with_socket(|socket| socket.$get())
            }

            #[doc = concat!("Sets ", $what, ".")]
            pub fn $set(&self, value: $value) -> std::io::Result<()> {
                self.with_socket(|socket| socket.$set(value))
            }
        )*}
    };
}
pub(super) use options;

macro_rules! buffer_options {
    ($type:ty) => {
        $crate::net::options::options! { $type;
            "the size of the system's send buffer, in bytes" send_buffer_size, set_send_buffer_size: usize;
            "the size of the system's receive buffer, in bytes" recv_buffer_size, set_recv_buffer_size: usize;
        }
    };
}
pub(super) use buffer_options;

/// What every IP socket has.
macro_rules! ip_options {
    ($type:ty) => {
        impl $type {
            /// The address that this socket is bound to.
            pub fn local_addr(&self) -> std::io::Result<std::net::SocketAddr> {
                self.with_socket(|socket| $crate::driver::os::ip_address(socket.local_address()?))
            }
        }

        $crate::net::options::buffer_options!($type);
        $crate::net::options::options! { $type; "how many hops a packet may take" ttl, set_ttl: u32; }
    };
}
pub(super) use ip_options;

macro_rules! tcp_options {
    ($type:ty) => {
        $crate::net::options::ip_options!($type);
        $crate::net::options::options! { $type;
            "whether small writes are sent without waiting for more (`TCP_NODELAY`)" nodelay, set_nodelay: bool;
            "whether a silent peer is probed (`SO_KEEPALIVE`)" keepalive, set_keepalive: bool;
            "`SO_LINGER`. Zero makes a close reset the connection. Any other time has no effect, since a close never blocks"
                linger, set_linger: Option<std::time::Duration>;
        }
    };
}
pub(super) use tcp_options;

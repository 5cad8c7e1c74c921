//! The store as its users see it: through the clients, the program and the C interface.

#[cfg(unix)]
mod c_interface;
mod crashes;
mod faults;
mod guide;
mod logins;
mod mirror;
mod process;
mod program;
mod records;
mod roles;
mod support;

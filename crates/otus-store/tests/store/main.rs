//! The store as its users see it: through the clients, the program and the C interface.

#[cfg(unix)]
mod builds;
#[cfg(unix)]
mod c_interface;
mod crashes;
mod failover;
mod faults;
#[cfg(unix)]
mod guide;
mod import;
mod logins;
mod mirror;
mod operating;
mod process;
mod program;
mod ranges;
mod records;
mod roles;
mod support;
mod watches;

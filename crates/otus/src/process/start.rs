//! Starting a child on a thread where that may take its time.

use std::io;
use std::pin::Pin;
use std::process::Command;
use std::task::{Poll, ready};

use scopeguard::ScopeGuard;

use super::Child;
use crate::base::named::operation;
use crate::executor::{Handle, Task};

impl Child {
    /// Starts `command` without holding up this thread, however long the system takes to load the
    /// program. An error names the program.
    ///
    /// After a cancel or a drop, a child that has been started by then is killed.
    pub fn start(handle: &Handle, command: Command) -> Start {
        Start { handle: handle.clone(), command: Some(command), task: None }
    }
}

/// The operation of [`Child::start`].
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Start {
    handle: Handle,
    command: Option<Command>,
    task: Option<Task<io::Result<Unclaimed>>>,
}

operation!(Start => io::Result<Child>, |this, cx| {
    if let Some(mut command) = this.command.take() {
        let handle = this.handle.clone();
        let kill: fn(Child) = |child| _ = child.kill();
        let spawn = move || Ok(scopeguard::guard(Child::spawn(&handle, &mut command)?, kill));
        this.task = Some(this.handle.spawn_blocking(spawn));
    }
    let task = this.task.as_mut().expect("the first poll has made it");
    let started = ready!(Pin::new(task).poll(cx))??;
    Poll::Ready(Ok(Unclaimed::into_inner(started)))
});

/// Kills the child unless it is taken out, since nobody would know that it runs.
type Unclaimed = ScopeGuard<Child, fn(Child)>;

//! A running or finished child, and the wait for its exit.

use std::pin::Pin;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::task::{Poll, ready};
use std::{fmt, io};

use crate::base::error::while_doing;
use crate::base::lock::Lock;
use crate::base::named::operation;
use crate::driver::os::process::{Pipes, Process};
use crate::executor::Handle;
use crate::pipe::{PipeReader, PipeWriter, Ready, Watcher};

/// A child process. Clones are the same child, so one task can wait for it and another kill it.
///
/// When the last clone and wait are gone, the pipes that were not taken are closed and the child
/// runs on. It leaves no zombie when it exits. Otus installs no `SIGCHLD` handler, and waits for no
/// other children. The [module](super) has an example.
///
/// | System | The exit is told by |
/// |---|---|
/// | Linux 5.3 and later | A pidfd, which the context watches |
/// | Other Unix systems, or where a sandbox denies `pidfd_open` | An internal thread for each running child |
/// | Windows | An internal thread, while a wait is under way |
///
/// If the program ignores `SIGCHLD`, or other code waits for any child, the status is lost and `wait` fails
/// saying so. `start` uses a thread of `spawn_blocking`, which exits when it is idle. Linux's
/// `PR_SET_PDEATHSIG` follows the thread that started the child, so use `spawn` with that.
///
/// One internal thread looks once a second at the children that were dropped while they ran.
#[derive(Clone)]
pub struct Child(Arc<Shared>);

struct Shared {
    process: Arc<Process>,
    exit: Watcher,
    stdin: Lock<Option<PipeWriter>>,
    stdout: Lock<Option<PipeReader>>,
    stderr: Lock<Option<PipeReader>>,
}

impl Child {
    /// The blocking form of [`start`](Self::start), for code that is not a job of the context. This
    /// thread starts the child, as in [`Command::spawn`].
    pub fn spawn(handle: &Handle, command: &mut Command) -> io::Result<Self> {
        crate::base::thread::refuse_if_simulated("child processes")?;
        let started = Process::spawn(command).and_then(|(process, pipes)| {
            // The caller will take it that nothing is running.
            Self::attach(handle, &process, pipes).inspect_err(|_| _ = process.kill())
        });
        started.map_err(|error| match (command.get_program(), command.get_current_dir()) {
            // A missing directory gives the same error as a missing program.
            (name, Some(path)) => {
                while_doing(format_args!("cannot start {name:?} in {path:?}"), error)
            }
            (name, None) => while_doing(format_args!("cannot start {name:?}"), error),
        })
    }

    fn attach(handle: &Handle, process: &Arc<Process>, pipes: Pipes) -> io::Result<Self> {
        let (stdin, stdout, stderr) = pipes;
        Ok(Self(Arc::new(Shared {
            stdin: Lock::new(stdin.map(|pipe| PipeWriter::adopt(handle, pipe)).transpose()?),
            stdout: Lock::new(stdout.map(|pipe| PipeReader::adopt(handle, pipe)).transpose()?),
            stderr: Lock::new(stderr.map(|pipe| PipeReader::adopt(handle, pipe)).transpose()?),
            exit: Watcher::attach(handle, process.exit_notice()?)?,
            process: process.clone(),
        })))
    }

    /// The system's number for the process. Once it has exited, another may be given the number.
    pub fn id(&self) -> u32 {
        self.0.process.id()
    }

    /// The pipe to the child's standard input, if the command asked for one and it has not been
    /// taken. The child sees the end after a shutdown, or when the pipe is dropped.
    pub fn take_stdin(&self) -> Option<PipeWriter> {
        self.0.stdin.lock().take()
    }

    /// The pipe from the child's standard output, if the command asked for one and it has not been
    /// taken. A child that fills a pipe stops until it is read.
    pub fn take_stdout(&self) -> Option<PipeReader> {
        self.0.stdout.lock().take()
    }

    /// Like [`take_stdout`](Self::take_stdout), for the standard error.
    pub fn take_stderr(&self) -> Option<PipeReader> {
        self.0.stderr.lock().take()
    }

    /// Waits for the child to exit, and gives its status, as often as it is asked. As in `std`, it
    /// first closes the child's standard input if that has not been taken.
    ///
    /// A cancel or a drop leaves the child running. A cancel that comes after the exit gives the
    /// status.
    pub fn wait(&self) -> Wait {
        Wait { exit: self.0.exit.ready(), child: self.clone() }
    }

    /// The status, if the child has exited.
    pub fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        self.0.process.try_wait()
    }

    /// Ends the child at once, by `SIGKILL` or `TerminateProcess`, and does not wait for it. This
    /// does nothing if it has exited.
    pub fn kill(&self) -> io::Result<()> {
        self.0.process.kill()
    }

    /// Sends the child a signal, such as [`TERMINATE`](crate::signal::Signal::TERMINATE) to ask it
    /// to exit. This does nothing if it has exited.
    #[cfg(unix)]
    pub fn signal(&self, signal: crate::signal::Signal) -> io::Result<()> {
        let sent = self.0.process.signal(signal);
        sent.map_err(|error| while_doing(format_args!("cannot send {signal}"), error))
    }

    /// The context that this child belongs to.
    pub fn handle(&self) -> Handle {
        self.0.exit.handle()
    }

    /// Cancels every wait made before this call, polled yet or not. The child and its pipes go on.
    pub fn cancel(&self) {
        self.0.exit.cancel();
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Child").field("id", &self.id()).finish_non_exhaustive()
    }
}

/// The operation of [`Child::wait`]. The [module](super) has an example.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Wait {
    exit: Ready,
    child: Child,
}

operation!(Wait => io::Result<ExitStatus>, |this, cx| {
    drop(this.child.take_stdin());
    let noticed = ready!(Pin::new(&mut this.exit).poll(cx));
    if let Some(status) = this.child.try_wait()? {
        return Poll::Ready(Ok(status));
    }
    noticed?;
    // A debugger is told of the exit first, and the status can be had only after that.
    this.exit = this.child.0.exit.ready();
    cx.waker().wake_by_ref();
    Poll::Pending
});

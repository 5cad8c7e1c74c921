//! Child processes: starting one, signalling it, and getting a descriptor that tells of its exit.
//!
//! Every call names the one child, so the program's other children and its `SIGCHLD` are left alone.
//! The child is reaped only under its lock, and signalled only there, so that a signal cannot reach
//! another process that has been given the same number.

use std::io;
use std::process::{self, Command, ExitStatus};
use std::sync::Arc;

use super::Descriptor;
use crate::base::affinity;
use crate::base::mutex::Mutex;

/// Dropping it leaves the child running, and sees that it is reaped.
pub(crate) struct Process {
    id: u32,
    child: Mutex<process::Child>,
}

/// This process's ends of the pipes that the command asked for.
pub(crate) type Pipes =
    (Option<process::ChildStdin>, Option<process::ChildStdout>, Option<process::ChildStderr>);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> io::Result<(Arc<Self>, Pipes)> {
        let mut child = affinity::unpinned(|| command.spawn())?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        Ok((Arc::new(Self { id: child.id(), child: Mutex::new(child) }), pipes))
    }

    pub(crate) fn id(&self) -> u32 {
        self.id
    }

    /// Reaps the child if it has exited, and remembers the status.
    pub(crate) fn try_wait(&self) -> io::Result<Option<ExitStatus>> {
        self.child.lock().try_wait().map_err(|error| match error.raw_os_error() {
            #[cfg(unix)]
            Some(libc::ECHILD) => io::Error::other(
                "the child's status is lost, because SIGCHLD is ignored or other code waited for it",
            ),
            _ => error,
        })
    }

    /// Does nothing if the child has exited.
    pub(crate) fn kill(&self) -> io::Result<()> {
        self.if_running(process::Child::kill)
    }

    fn if_running(
        &self,
        act: impl FnOnce(&mut process::Child) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut child = self.child.lock();
        // A failure means that somebody else has reaped it.
        if let Ok(None) = child.try_wait() { act(&mut child) } else { Ok(()) }
    }
}

#[cfg(windows)]
impl Process {
    /// Something to watch, which is signalled from the exit on.
    pub(crate) fn exit_notice(self: &Arc<Self>) -> io::Result<Descriptor> {
        use std::os::windows::io::AsHandle;

        Ok(Descriptor::blocking(self.child.lock().as_handle().try_clone_to_owned()?))
    }
}

#[cfg(unix)]
mod unix {
    use std::net::Shutdown;
    use std::os::unix::net::UnixStream;

    use rustix::process::Pid;

    use super::*;
    use crate::driver::os::signal::Signal;
    use crate::driver::os::{check_status, orphans, threads};

    impl Process {
        fn pid(&self) -> Pid {
            Pid::from_raw(self.id as i32).expect("a child's number is positive")
        }

        /// Does nothing if the child has exited.
        #[allow(unsafe_code)]
        pub(crate) fn signal(&self, signal: Signal) -> io::Result<()> {
            // SAFETY: the call takes no pointer.
            let send = || unsafe { libc::kill(self.id as _, signal.as_raw()) };
            self.if_running(|_| check_status(send()).map(drop))
        }

        /// Something to watch, which is readable from the exit on.
        pub(crate) fn exit_notice(self: &Arc<Self>) -> io::Result<Descriptor> {
            // Linux before 5.3 lacks the call, and a sandbox may deny it.
            #[cfg(target_os = "linux")]
            if let Ok(pidfd) =
                rustix::process::pidfd_open(self.pid(), rustix::process::PidfdFlags::empty())
            {
                return Ok(pidfd.into());
            }
            let ((notice, notifier), process) = (UnixStream::pair()?, self.clone());
            threads::detach(move || {
                wait_without_reaping(process.id);
                // A close would not show while a child that is being started has a copy.
                _ = notifier.shutdown(Shutdown::Write);
            })?;
            Ok(notice.into())
        }
    }

    /// Blocks until the child has exited, or is found to be gone.
    #[allow(unsafe_code)]
    fn wait_without_reaping(id: u32) {
        // SAFETY: zeroes are a valid `siginfo_t`, and the call only fills it in.
        let wait = || unsafe {
            libc::waitid(
                libc::P_PID,
                id as _,
                &mut std::mem::zeroed(),
                libc::WEXITED | libc::WNOWAIT,
            )
        };
        while wait() != 0 && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted {}
    }

    impl Drop for Process {
        fn drop(&mut self) {
            if let Ok(None) = self.try_wait() {
                orphans::adopt(self.pid());
            }
        }
    }
}

//! Asking for a file's size, type and time, by its path or when it is open.

use std::io;
use std::path::Path;

use super::paths::{PathCall, call};
use super::{File, Stat};
use crate::base::named::operation;
use crate::driver::file::Operation;
use crate::driver::os::file::{Action, PathOperation, PathOutput, Request};
use crate::executor::Handle;

/// Describes what `path` names, following symbolic links. An error names the path. A cancel that
/// comes too late gives the result, and a drop has no effect.
pub fn stat(handle: &Handle, path: impl AsRef<Path>) -> GetStat {
    GetStat(Subject::Path(call(handle, PathOperation::Stat(path.as_ref().into()))))
}

impl File {
    /// The file's size, type and time of change, once the streamed writes that were started earlier
    /// are done. A cancel or a drop has no effect on the file.
    pub fn stat(&self) -> GetStat {
        GetStat(Subject::Open(Operation::new(&self.object, Request::new(Action::Stat(None)))))
    }
}

/// The operation of [`stat`] and [`File::stat`]. [`Stat`] has an example.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct GetStat(Subject);

enum Subject {
    Path(PathCall),
    Open(Operation),
}

operation!(GetStat => io::Result<Stat>, |this, cx| match &mut this.0 {
    Subject::Path(call) => call.poll(cx).map_ok(|output| match output {
        PathOutput::Stat(stat) => stat,
        _ => unreachable!("the call succeeded"),
    }),
    Subject::Open(operation) => operation.poll(cx).map(|request| match request.into_result()?.action {
        Action::Stat(Some(stat)) => Ok(*stat),
        _ => unreachable!("the call succeeded"),
    }),
});

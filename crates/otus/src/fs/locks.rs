//! Locks on a whole file, and its permissions.

use std::time::Duration;
use std::{fs, io};

use super::{Call, File};
use crate::driver::os::file::{Action, try_lock};
use crate::time;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

impl File {
    /// Waits until no other open file holds a lock on this one, and takes an exclusive lock. It is the
    /// lock of [`std::fs::File::lock`], and lasts until [`unlock`](Self::unlock) or the file's close.
    ///
    /// The system's own wait could not be cancelled, so this tries again after pauses of up to 50 ms.
    /// After a drop, the lock may have been taken.
    pub fn lock(&self) -> Call<()> {
        self.wait_for_lock(true)
    }

    /// Like [`lock`](Self::lock), for a lock that others of its kind may share.
    pub fn lock_shared(&self) -> Call<()> {
        self.wait_for_lock(false)
    }

    /// Like [`lock`](Self::lock), but fails with [`WouldBlock`](io::ErrorKind::WouldBlock) rather than
    /// wait.
    pub fn try_lock(&self) -> Call<()> {
        self.through_std(|file| try_lock(file, true))
    }

    /// Like [`lock_shared`](Self::lock_shared), but fails with
    /// [`WouldBlock`](io::ErrorKind::WouldBlock) rather than wait.
    pub fn try_lock_shared(&self) -> Call<()> {
        self.through_std(|file| try_lock(file, false))
    }

    /// Gives up the lock, once the writes that were started or queued earlier are done.
    pub fn unlock(&self) -> Call<()> {
        self.through_std(fs::File::unlock)
    }

    /// Changes the file's permissions. After a drop, that may have been done.
    pub fn set_permissions(&self, permissions: fs::Permissions) -> Call<()> {
        self.through_std(move |file| file.set_permissions(permissions.clone()))
    }

    fn wait_for_lock(&self, is_exclusive: bool) -> Call<()> {
        let (file, check_cancels) = (self.clone(), self.object.watch_cancels());
        Call::new(async move {
            let mut pause = FIRST_PAUSE;
            loop {
                check_cancels()?;
                match file.through_std(move |file| try_lock(file, is_exclusive)).await {
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                    result => return result,
                }
                time::sleep(&file.handle(), pause).await?;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        })
    }

    fn through_std(
        &self,
        call: impl Fn(&fs::File) -> io::Result<()> + Send + Sync + 'static,
    ) -> Call<()> {
        self.after_writes(Action::Std(Box::new(call)))
    }
}

//! Handing a file back to `std`.

use std::fs;
use std::io::{Seek, SeekFrom};
use std::sync::Arc;

use super::{Call, File};

impl File {
    /// Takes the file out of the context, positioned at the first byte that no read has handed over.
    /// It takes its turn as a [`seek`](Self::seek) does, and then closes the file for every clone. A
    /// dropped write is finished first, and its error is this call's.
    ///
    /// A cancel, a drop or an error closes the file.
    pub fn into_std(self) -> Call<fs::File> {
        let closing = Closing(self);
        Call::new(async move {
            let file = &closing.0;
            let position = file.seek(SeekFrom::Current(0)).await?;
            let (open, closed) = (file.object.open_file()?, file.closed());
            drop(closing);
            closed.await?;
            // Closing a duplicate would give up the process's record locks, so avoid making one.
            let mut file = Arc::try_unwrap(open)
                .map_or_else(|open| open.file.real()?.try_clone(), |open| open.file.into_real())?;
            file.seek(SeekFrom::Start(position))?;
            Ok(file)
        })
    }
}

struct Closing(File);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.close();
    }
}

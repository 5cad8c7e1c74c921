//! An open file, of the real system or of a simulated one.

use std::{fmt, fs, io};

#[cfg(feature = "sim")]
use {crate::driver::os::sim, crate::sim::current::unsupported};

pub(crate) enum Opened {
    Real(fs::File),
    #[cfg(feature = "sim")]
    Simulated(Box<sim::File>),
}

impl Opened {
    /// What any system call on the file needs. A simulated file gives `Unsupported`.
    #[inline]
    pub(crate) fn real(&self) -> io::Result<&fs::File> {
        match self {
            Self::Real(file) => Ok(file),
            #[cfg(feature = "sim")]
            Self::Simulated(_) => Err(unsupported("this use of a file")),
        }
    }

    #[cfg(unix)]
    pub(crate) fn into_real(self) -> io::Result<fs::File> {
        match self {
            Self::Real(file) => Ok(file),
            #[cfg(feature = "sim")]
            Self::Simulated(_) => Err(unsupported("this use of a file")),
        }
    }

    /// For the real back ends, whose contexts open and adopt only real files.
    #[cfg(any(io_uring, windows))]
    pub(in crate::driver) fn attached(&self) -> &fs::File {
        self.real().expect("a real context has only real files")
    }

    #[cfg(feature = "sim")]
    pub(in crate::driver) fn simulated(&self) -> Option<&sim::File> {
        if let Self::Simulated(file) = self { Some(file) } else { None }
    }
}

impl fmt::Debug for Opened {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Real(file) => file.fmt(f),
            #[cfg(feature = "sim")]
            Self::Simulated(file) => file.fmt(f),
        }
    }
}

//! An open serial port.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use crate::base::error::while_doing;
use crate::base::named::operation;
use crate::driver::blocking::Call;
use crate::driver::os::Descriptor;
use crate::driver::os::serial::{self as system, ModemLines, Settings};
use crate::driver::{Kind, Message, Object, Write};
use crate::executor::Handle;
use crate::io::lending::lending_method;
use crate::io::stream::{object_methods, read_methods, write_methods};
use crate::pipe::{IntoStd, Owned};

/// A serial port, or a pseudo-terminal that stands in for one. Clones are the same port.
///
/// A read waits for as long as the line is idle, and the stream ends when the device goes away. A
/// write is complete when the system has its bytes; [`drain`](Self::drain) waits for the line. A
/// [`shutdown`](Self::shutdown) only waits for the earlier writes.
///
/// - A port that is closed with output unsent stays open, on an internal thread, until the system has sent
///   it or given up.
/// - An exclusive port has both `TIOCEXCL` and an `flock` lock. The system lets root ignore `TIOCEXCL`,
///   so a program of root's is kept off only if it asks for the lock too. A Linux pseudo-terminal gets
///   only the lock, because it would keep the flag after the close. On Windows every port is exclusive.
/// - On Windows, `discard_input` misses bytes that the system has delivered since the context last ran.
/// - Ports are tested on pseudo-terminals, which have no parity, modem lines or RS-485, and which
///   Windows lacks.
#[derive(Clone, Debug)]
pub struct SerialPort {
    object: Object,
    lines: Arc<ModemLines>,
    #[cfg(target_os = "linux")]
    board_flags: Arc<system::BoardFlags>,
}

impl SerialPort {
    /// Opens a port, such as `/dev/ttyUSB0` or `COM3`, and makes it raw. It does not become the
    /// process's controlling terminal. Settings that the device does not take are an error.
    ///
    /// It raises DTR and RTS, and needs no carrier.
    pub fn open(handle: &Handle, path: impl AsRef<Path>, settings: Settings) -> io::Result<Self> {
        Self::open_path(handle, path.as_ref(), settings, false)
    }

    /// Like [`open`](Self::open), but keeps other programs off the port until it is closed. If one
    /// has it so already, this changes nothing and on Unix fails with
    /// [`ResourceBusy`](io::ErrorKind::ResourceBusy).
    ///
    /// Root, and anyone on a Linux pseudo-terminal, is kept off only if it asks for the `flock` lock
    /// too. On Windows every port is exclusive.
    pub fn open_exclusive(
        handle: &Handle,
        path: impl AsRef<Path>,
        settings: Settings,
    ) -> io::Result<Self> {
        Self::open_path(handle, path.as_ref(), settings, true)
    }

    fn open_path(
        handle: &Handle,
        path: &Path,
        settings: Settings,
        alone: bool,
    ) -> io::Result<Self> {
        crate::base::thread::refuse_if_simulated("serial ports")?;
        let port = system::open(path, settings, alone).map_err(|error| {
            while_doing(format_args!("cannot open {}", path.display()), explain(error))
        })?;
        Self::attach(handle, Owned::from(port).into())
    }

    /// Takes over a port that was opened elsewhere, with the settings that it has.
    /// [`configure`](Self::configure) makes it raw. On Unix, it and its duplicates become
    /// non-blocking. On Windows, its timeouts are lifted.
    pub fn adopt(handle: &Handle, open: impl Into<Owned>) -> io::Result<Self> {
        Self::attach(handle, system::adopt(open.into()).map_err(explain)?)
    }

    fn attach(handle: &Handle, port: Descriptor) -> io::Result<Self> {
        let object = Object::new(&handle.core, port, Kind::Device)?;
        Ok(Self {
            object,
            lines: Arc::new(ModemLines::raised()),
            #[cfg(target_os = "linux")]
            board_flags: Arc::default(),
        })
    }

    /// Takes the port out of the context, as [`Device::into_std`](crate::pipe::Device::into_std)
    /// does. A cancel or a drop closes it.
    pub fn into_std(self) -> IntoStd {
        IntoStd::new(&self.object)
    }

    /// The settings that the port has now.
    pub fn settings(&self) -> io::Result<Settings> {
        system::settings(&duplicate(&self.object)?)
    }

    /// Changes the settings, once the earlier writes have gone out. See [`Control`] for a cancel.
    pub fn configure(&self, settings: Settings) -> Control {
        self.control(Action::Configure(settings, self.lines.clone()))
    }

    /// Starts or ends a break, once the earlier writes have gone out. See [`Control`] for a cancel.
    pub fn set_break(&self, on: bool) -> Control {
        self.control(Action::Break(on))
    }

    /// Waits until the earlier writes have left the port. See [`Control`] for a cancel.
    pub fn drain(&self) -> Control {
        self.control(Action::Drain)
    }

    fn control(&self, action: Action) -> Control {
        let turn = Write::new(&self.object, Message::Shutdown);
        Control(Stage::Queued { turn, object: self.object.clone(), action })
    }

    /// Raises or lowers the line Request To Send.
    pub fn set_rts(&self, on: bool) -> io::Result<()> {
        duplicate(&self.object)?.set_rts(on).map(|()| self.lines.rts.store(on, Relaxed))
    }

    /// Raises or lowers the line Data Terminal Ready.
    pub fn set_dtr(&self, on: bool) -> io::Result<()> {
        duplicate(&self.object)?.set_dtr(on).map(|()| self.lines.dtr.store(on, Relaxed))
    }

    /// Whether the line Clear To Send is raised.
    pub fn cts(&self) -> io::Result<bool> {
        duplicate(&self.object)?.read_cts()
    }

    /// Whether the line Data Set Ready is raised.
    pub fn dsr(&self) -> io::Result<bool> {
        duplicate(&self.object)?.read_dsr()
    }

    /// Whether the line Carrier Detect is raised.
    pub fn carrier(&self) -> io::Result<bool> {
        duplicate(&self.object)?.read_cd()
    }

    /// Throws away the input that no read has taken, both the system's and what Otus has read ahead.
    /// A read that is waiting keeps the bytes that it has, and goes on.
    pub fn discard_input(&self) -> io::Result<()> {
        let port = duplicate(&self.object)?;
        self.object.discard_input(|| port.discard_input_buffer())
    }

    /// Throws away what the system has not sent yet, the bytes that are queued, and the rest of a
    /// dropped write. A write that is still awaited goes on, so cancel it first.
    ///
    /// Closing a port may block until its output has gone out, so call this first if flow control
    /// may be holding that back.
    pub fn discard_output(&self) -> io::Result<()> {
        let port = duplicate(&self.object)?;
        self.object.discard_output(|| port.discard_output_buffer())
    }
}

#[cfg(target_os = "linux")]
impl SerialPort {
    /// How the port drives an RS-485 bus, if it does.
    pub fn rs485(&self) -> io::Result<Option<super::Rs485>> {
        system::rs485(&duplicate(&self.object)?)
    }

    /// Has the port's driver switch an RS-485 transmitter by RTS, or with `None` stops that. It takes
    /// effect at once, so [`drain`](Self::drain) first.
    ///
    /// What the driver cannot do is [`Unsupported`](io::ErrorKind::Unsupported), and changes nothing.
    /// A driver that cannot turn the echo off leaves it on, which [`rs485`](Self::rs485) shows.
    /// Most USB adapters switch by themselves, and have no such mode.
    pub fn set_rs485(&self, mode: Option<super::Rs485>) -> io::Result<()> {
        system::set_rs485(&duplicate(&self.object)?, mode, &self.board_flags)
    }
}

read_methods!(SerialPort);
write_methods!(SerialPort);
object_methods!(SerialPort);
lending_method!(SerialPort);

/// `serial2` makes its calls only on a port that it owns.
fn duplicate(object: &Object) -> io::Result<serial2::SerialPort> {
    object.with_descriptor(|port| Ok(port.try_clone()?.into()))
}

fn explain(error: io::Error) -> io::Error {
    if system::is_no_port(&error) {
        io::Error::new(io::ErrorKind::InvalidInput, "it is not a serial port")
    } else {
        error
    }
}

/// An operation that waits for a port's output, and then acts on the port from an internal thread.
/// Await it before you start writes that must come after it.
///
/// A cancel or a drop withdraws it if it has not begun. Once it has, only a cancel scope ends the
/// wait, and the action may still take effect.
#[must_use = "operations do nothing unless polled or submitted"]
pub struct Control(Stage);

enum Stage {
    Queued { turn: Write, object: Object, action: Action },
    Acting(Call<io::Result<()>>),
}

#[derive(Clone)]
enum Action {
    Configure(Settings, Arc<ModemLines>),
    Break(bool),
    Drain,
}

impl Action {
    fn perform(self, port: &serial2::SerialPort) -> io::Result<()> {
        match self {
            Self::Configure(settings, lines) => system::configure(port, settings, &lines),
            Self::Break(true) => port.flush().and_then(|()| port.set_break(true)),
            Self::Break(false) => port.set_break(false),
            Self::Drain => port.flush(),
        }
    }
}

impl Control {
    fn advance(&mut self, cx: &Context<'_>) -> Poll<io::Result<()>> {
        loop {
            match &mut self.0 {
                Stage::Queued { turn, object, action } => {
                    ready!(turn.poll(cx)).into_result()?;
                    let (port, action) = (duplicate(object)?, action.clone());
                    self.0 = Stage::Acting(Call::abandonable(object.core(), move || {
                        action.perform(&port)
                    }));
                }
                Stage::Acting(call) => return call.poll(cx),
            }
        }
    }
}

operation!(Control => io::Result<()>, |this, cx| this.advance(cx));

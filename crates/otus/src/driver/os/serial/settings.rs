//! How a serial line is driven.

use std::io;
use std::sync::atomic::AtomicBool;

/// An enum of our own for one of `serial2`'s, and the conversions.
macro_rules! setting {
    ($(#[$doc:meta])* $name:ident = $theirs:ident { $($(#[$variant_doc:meta])* $variant:ident = $their_variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            fn to_system(self) -> serial2::$theirs {
                match self {
                    $(Self::$variant => serial2::$theirs::$their_variant,)*
                }
            }

            #[cfg(unix)]
            fn from_system(value: serial2::$theirs) -> Self {
                match value {
                    $(serial2::$theirs::$their_variant => Self::$variant,)*
                }
            }
        }
    };
}

setting! {
    /// The data bits of a character.
    CharacterSize = CharSize {
        /// Five bits.
        Five = Bits5,
        /// Six bits.
        Six = Bits6,
        /// Seven bits.
        Seven = Bits7,
        /// Eight bits.
        Eight = Bits8,
    }
}

setting! {
    /// The check bit of a character.
    Parity = Parity {
        /// There is none.
        None = None,
        /// It makes the number of ones odd.
        Odd = Odd,
        /// It makes the number of ones even.
        Even = Even,
    }
}

setting! {
    /// The gap after a character.
    StopBits = StopBits {
        /// One bit.
        One = One,
        /// Two bits.
        Two = Two,
    }
}

setting! {
    /// How a receiver holds its sender back.
    FlowControl = FlowControl {
        /// It cannot.
        None = None,
        /// By the characters XON and XOFF.
        Software = XonXoff,
        /// By the lines RTS and CTS.
        Hardware = RtsCts,
    }
}

/// The settings of a serial line. The port itself is always raw: it echoes, edits and translates
/// nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    baud_rate: u32,
    character_size: CharacterSize,
    parity: Parity,
    stop_bits: StopBits,
    flow_control: FlowControl,
}

macro_rules! accessors {
    ($($what:literal $field:ident, $with:ident: $type:ty;)*) => {$(
        #[doc = concat!("The ", $what, ".")]
        pub fn $field(&self) -> $type {
            self.$field
        }

        #[doc = concat!("These settings with another ", $what, ".")]
        #[must_use]
        pub fn $with(self, $field: $type) -> Self {
            Self { $field, ..self }
        }
    )*};
}
#[cfg(target_os = "linux")]
pub(super) use accessors;

impl Settings {
    /// Eight data bits, no parity, one stop bit and no flow control, at any rate that the device
    /// can keep.
    pub fn new(baud_rate: u32) -> Self {
        Self {
            baud_rate,
            character_size: CharacterSize::Eight,
            parity: Parity::None,
            stop_bits: StopBits::One,
            flow_control: FlowControl::None,
        }
    }

    accessors! {
        "baud rate" baud_rate, with_baud_rate: u32;
        "character size" character_size, with_character_size: CharacterSize;
        "parity" parity, with_parity: Parity;
        "number of stop bits" stop_bits, with_stop_bits: StopBits;
        "flow control" flow_control, with_flow_control: FlowControl;
    }

    pub(crate) fn check(self) -> io::Result<()> {
        if self.baud_rate == 0 {
            // Unix would take it as an order to hang up.
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "the baud rate is zero"));
        }
        Ok(())
    }

    pub(crate) fn apply_to(self, mut system: serial2::Settings) -> io::Result<serial2::Settings> {
        self.check()?;
        system.set_raw();
        system.set_baud_rate(self.baud_rate)?;
        system.set_char_size(self.character_size.to_system());
        system.set_parity(self.parity.to_system());
        system.set_stop_bits(self.stop_bits.to_system());
        system.set_flow_control(self.flow_control.to_system());
        Ok(system)
    }

    #[cfg(unix)]
    pub(crate) fn from_system(system: &serial2::Settings) -> io::Result<Self> {
        Ok(Self {
            baud_rate: system.get_baud_rate()?,
            character_size: CharacterSize::from_system(system.get_char_size()?),
            parity: Parity::from_system(system.get_parity()?),
            stop_bits: StopBits::from_system(system.get_stop_bits()?),
            flow_control: FlowControl::from_system(system.get_flow_control()?),
        })
    }
}

/// Whether each outgoing line was last raised. Windows sets both anew with every change of
/// settings, and does not say how they stand.
#[derive(Debug)]
pub(crate) struct ModemLines {
    pub(crate) dtr: AtomicBool,
    pub(crate) rts: AtomicBool,
}

impl ModemLines {
    /// As they are on a port that has just been opened.
    pub(crate) fn raised() -> Self {
        Self { dtr: true.into(), rts: true.into() }
    }
}

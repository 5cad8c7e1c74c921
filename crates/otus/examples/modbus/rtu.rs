//! Modbus on a serial line: a frame is the unit, the function, its data and a checksum.

use std::io;
use std::time::Duration;

use otus::serial::{SerialPort, Settings};
use otus::time;

/// Set in the function of an answer that is an exception.
pub(super) const EXCEPTION: u8 = 0x80;

/// Whether the length of the function's answer can be told from its first bytes.
pub(super) fn is_known(function: u8) -> bool {
    matches!(function, 1..=6 | 15 | 16 | 23)
}

/// Sends a function and its data to `unit`, and gives those of the answer.
pub(super) async fn exchange(
    port: &SerialPort,
    settings: Settings,
    unit: u8,
    body: &[u8],
) -> io::Result<Vec<u8>> {
    // Frames are kept apart by a silence of 3.5 characters, of 11 bits each.
    let silence = Duration::from_millis(38_500) / settings.baud_rate();
    time::sleep(&port.handle(), silence.max(Duration::from_micros(1750))).await?;
    // A late answer to an earlier request must not pass for this one's.
    port.discard_input()?;
    let mut frame = [&[unit], body].concat();
    frame.extend(checksum(&frame).to_le_bytes());
    port.write_all(frame).await?;

    let garbled = || io::Error::new(io::ErrorKind::InvalidData, "the answer is garbled");
    let (_, start) = port.read_exact(Vec::new(), 3).await?;
    let data_left = match start[1] {
        function if start[0] != unit || function & !EXCEPTION != body[0] => return Err(garbled()),
        EXCEPTION.. => 0,
        5 | 6 | 15 | 16 => 3,
        _ => usize::from(start[2]),
    };
    let (_, frame) = port.read_exact(start, data_left + 2).await?;
    // That of a frame which ends in its own checksum is zero.
    if checksum(&frame) == 0 { Ok(frame[1..frame.len() - 2].to_vec()) } else { Err(garbled()) }
}

/// CRC-16/MODBUS.
fn checksum(bytes: &[u8]) -> u16 {
    let shift = |sum: u16, _| (sum >> 1) ^ if sum & 1 == 1 { 0xa001 } else { 0 };
    bytes.iter().fold(0xffff, |sum, &byte| (0..8).fold(sum ^ u16::from(byte), shift))
}

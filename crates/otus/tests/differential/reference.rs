//! The near side in blocking calls, whose transcript is the right one.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::Arc;
use std::thread;

use crate::link::End;
#[cfg(target_os = "linux")]
use crate::linux;
use crate::peer::Cues;
use crate::script::{LONGEST_MESSAGE, Script, Transport, content};
use crate::transcript::{Ending, Recorder};

pub(crate) fn run(script: &Arc<Script>, near: &End, cues: Cues, recorder: &Arc<Recorder>) {
    thread::scope(|threads| {
        threads.spawn(|| {
            _ = cues.writing.recv_blocking();
            let write = |len| { near }.write_all(&content(len));
            recorder.writes_ended(script.writes.lengths().try_for_each(write));
        });
        while cues.reading.recv_blocking().is_ok() {
            recorder.update(|progress| progress.starts += 1);
            // In a blocking program, it is `open` that waits for a FIFO's first writer.
            #[cfg(target_os = "linux")]
            if script.transport == Transport::Fifo {
                linux::await_events(near, rustix::event::PollFlags::IN).unwrap();
            }
            let mut ending = read_to_end(script, near, recorder);
            if ending.is_ok() && !script.ends_cleanly() {
                ending = lost_failure(near, recorder);
            }
            recorder.end(ending);
        }
    });
}

/// The system reports a failure to one call, and shows later reads a clean end. Otus promises a
/// clean end only if the peer ended cleanly, so the right ending is the error that went elsewhere.
fn lost_failure(near: &End, recorder: &Recorder) -> Ending {
    match near.socket().take_error().unwrap() {
        // A message socket that is being reset can show its end a moment before its error.
        Some(error) => Err(error.kind()),
        None => recorder.wait_until(|progress| progress.writes.is_some()).writes.unwrap(),
    }
}

pub(crate) fn read_to_end(script: &Script, near: &End, recorder: &Recorder) -> Ending {
    let mut buffer = vec![0; LONGEST_MESSAGE];
    let mut was_at_end = false;
    loop {
        match read(script, near, &mut buffer, recorder) {
            // The last bytes can arrive between a read's look for input and its look for the end,
            // on terminals and message sockets. Only a second end in a row is sure.
            Ok(0) if was_at_end => return Ok(()),
            Ok(count) => {
                was_at_end = count == 0;
                recorder.read(script.transport, &buffer[..count]);
            }
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error.kind()),
        }
    }
}

#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn read(
    script: &Script,
    mut near: &End,
    buffer: &mut [u8],
    recorder: &Recorder,
) -> io::Result<usize> {
    match script.transport {
        #[cfg(target_os = "linux")]
        Transport::UnixStream if script.keeps_descriptors => {
            let mut devices = Vec::new();
            let count = linux::read_with_descriptors(near, buffer, &mut devices)?;
            recorder.update(|progress| progress.transcript.descriptors.extend(devices));
            Ok(count)
        }
        // This error is how Linux says that the other side of a terminal has gone.
        Transport::TerminalMaster | Transport::TerminalSlave => match near.read(buffer) {
            #[cfg(target_os = "linux")]
            Err(error) if error.raw_os_error() == Some(libc::EIO) => Ok(0),
            result => result,
        },
        _ => near.read(buffer),
    }
}

//! The serial lines. Each has a task that owns its port and puts one request on it at a time.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use std::{future, io};

use otus::FutureExt;
use otus::group::{self, Winner};
use otus::scope::Timed;
use otus::serial::{SerialPort, Settings};
use otus::sync::{self, OneshotReceiver, OneshotSender, Receiver, Sender};
use otus::{Executor, Handle, Priority};

use super::config::Config;
use super::rtu;

/// How many requests of each priority may wait for a line.
const BACKLOG: usize = 32;

/// The exceptions with which the gateway itself answers.
#[derive(Clone, Copy)]
enum Refusal {
    UnknownFunction = 0x01,
    Busy = 0x06,
    NoPath = 0x0a,
    NoAnswer = 0x0b,
}

struct Request {
    unit: u8,
    /// The function's code, and its data.
    body: Vec<u8>,
    route: Route,
    reply: OneshotSender<Vec<u8>>,
}

/// A line's task ends when the last route to it is gone.
#[derive(Clone)]
struct Route {
    path: PathBuf,
    settings: Settings,
    timeout: Duration,
    queues: Queues,
}

#[derive(Clone)]
struct Queues {
    urgent: Sender<Request>,
    normal: Sender<Request>,
}

/// The route to each unit.
#[derive(Default)]
pub(super) struct Routes(Mutex<HashMap<u8, Route>>);

impl Routes {
    /// A line that is still wanted keeps its open port and its waiting requests.
    pub(super) fn update(&self, io: &Handle, config: &Config) {
        let mut routes = self.0.lock().unwrap();
        let mut lines: HashMap<_, _> = routes.drain().map(|(_, it)| (it.path, it.queues)).collect();
        for (&unit, (path, settings)) in &config.units {
            let queues = lines.entry(path.clone()).or_insert_with(|| start_line(io)).clone();
            let (path, settings, timeout) = (path.clone(), *settings, config.timeout);
            routes.insert(unit, Route { path, settings, timeout, queues });
        }
    }

    /// Queues a request at once, and gives the wait for its answer, which may be an exception.
    pub(super) fn ask(
        &self,
        unit: u8,
        body: Vec<u8>,
        priority: Priority,
    ) -> OneshotReceiver<Vec<u8>> {
        let (reply, answer) = sync::oneshot();
        match self.0.lock().unwrap().get(&unit) {
            None => refuse(reply, &body, Refusal::NoPath),
            Some(_) if !rtu::is_known(body[0]) => refuse(reply, &body, Refusal::UnknownFunction),
            Some(route) => {
                let Queues { urgent, normal } = &route.queues;
                let queue = if priority == Priority::High { urgent } else { normal };
                if let Err(full) =
                    queue.try_send(Request { unit, body, route: route.clone(), reply })
                {
                    let Request { body, reply, .. } = full.into_message();
                    refuse(reply, &body, Refusal::Busy);
                }
            }
        }
        answer
    }
}

fn refuse(reply: OneshotSender<Vec<u8>>, body: &[u8], refusal: Refusal) {
    _ = reply.send(vec![body[0] | rtu::EXCEPTION, refusal as u8]);
}

fn start_line(io: &Handle) -> Queues {
    let ((urgent, first), (normal, second)) = (sync::channel(BACKLOG), sync::channel(BACKLOG));
    io.with_priority(Priority::High).spawn(drive(io.clone(), first, second));
    Queues { urgent, normal }
}

async fn drive(io: Handle, urgent: Receiver<Request>, normal: Receiver<Request>) -> io::Result<()> {
    let mut port = None;
    loop {
        // The first member of a race wins a tie, and the loser's message stays in its channel.
        let (Winner::First(next) | Winner::Second(next)) =
            group::race((urgent.recv(), normal.recv(), watch(&mut port))).await;
        let Some(Request { unit, body, route, reply }) = next? else { return Ok(()) };
        if reply.is_closed() {
            continue;
        }
        let exchange = async {
            let port = prepare(&io, &mut port, &route.path, route.settings).await?;
            rtu::exchange(port, route.settings, unit, &body).await
        };
        match exchange.within(route.timeout).await {
            Ok(Timed::Done(answer)) => _ = reply.send(answer),
            Ok(Timed::Expired(_)) => {
                // The client is told that it failed, so no part of it may go out later.
                port.take_if(|port| port.discard_output().is_err());
                refuse(reply, &body, Refusal::NoAnswer);
            }
            Err(error) => {
                eprintln!("unit {unit}: {error}");
                let is_garbled = error.kind() == io::ErrorKind::InvalidData;
                port.take_if(|_| !is_garbled);
                refuse(reply, &body, if is_garbled { Refusal::NoAnswer } else { Refusal::NoPath });
            }
        }
    }
}

/// Closes an idle port when it is unplugged. While it is held, a USB adapter that is plugged in again
/// gets another name.
async fn watch(slot: &mut Option<SerialPort>) -> Infallible {
    if let Some(port) = slot {
        while let Ok(Some(_stray)) = port.recv().await {}
        *slot = None;
        eprintln!("an idle port was unplugged");
    }
    future::pending().await
}

/// Gives an open port with the right settings.
async fn prepare<'a>(
    io: &Handle,
    slot: &'a mut Option<SerialPort>,
    path: &Path,
    settings: Settings,
) -> io::Result<&'a SerialPort> {
    // A port that has only just been unplugged refuses the call.
    let port = match slot.take().filter(|port| port.settings().is_ok()) {
        Some(port) => slot.insert(port),
        None => slot.insert(SerialPort::open_exclusive(io, path, settings)?),
    };
    if port.settings()? != settings {
        port.configure(settings).await?;
    }
    Ok(port)
}

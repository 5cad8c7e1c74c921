//! Keeps the helper program running, and feeds it the journal of requests.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use otus::FutureExt;
use otus::group::{self, Winner};
use otus::process::Child;
use otus::sync::{Event, Receiver};
use otus::{Handle, time};

/// Keeps a helper that fails at once from taking a whole core.
const PAUSE: Duration = Duration::from_millis(250);

/// Ends when `stop` is set and the helper has gone. It is killed if it outstays the grace.
pub(super) async fn supervise(
    io: Handle,
    script: String,
    journal: Receiver<String>,
    stop: Event,
) -> io::Result<()> {
    while !stop.is_set() {
        let mut command = Command::new("sh");
        // In a group of its own, it is spared the terminal's Ctrl-C, and gets the last entries.
        command.args(["-c", &format!("exec {script}")]).stdin(Stdio::piped()).process_group(0);
        match Child::start(&io, command).await {
            Ok(child) => {
                eprintln!("the helper is process {}", child.id());
                let overdue = async {
                    stop.wait().await?;
                    time::sleep(&io, super::GRACE).await
                };
                if let Winner::Second(_) = group::race((feed(&child, &journal), overdue)).await {
                    child.kill()?;
                }
                eprintln!("the helper ended with {}", child.wait().await?);
            }
            Err(error) => eprintln!("{error}"),
        }
        _ = stop.wait().within(PAUSE).await?;
    }
    Ok(())
}

/// Ends when the child does.
async fn feed(child: &Child, journal: &Receiver<String>) -> io::Result<()> {
    let input = child.take_stdin().expect("it was piped");
    let feeding = async move {
        while let Some(entry) = journal.recv().await? {
            input.write_all(entry).await?;
        }
        // Dropping the pipe tells the helper that there is no more.
        io::Result::Ok(())
    };
    _ = group::race((child.wait(), feeding)).await;
    child.wait().await.map(drop)
}

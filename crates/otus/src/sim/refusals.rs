//! Keeps tokio from the real system, and names the call that tried to reach it.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::sync::Once;
use std::{io, panic, thread};

use scopeguard::ScopeGuard;
use tokio::runtime;

use super::current;

thread_local! {
    /// The message of the latest panic on a simulated thread. tokio tells nobody of a task's panic
    /// but the holder of its handle.
    pub(super) static LATEST_PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// A runtime that is shut down without waiting. A plain drop would panic in a task of the test's own.
pub(super) type Isolated = ScopeGuard<runtime::Runtime, fn(runtime::Runtime)>;

/// Builds a runtime that has no sockets, and that starts no thread for files or blocking calls.
pub(super) fn isolated_runtime(mut builder: runtime::Builder) -> io::Result<Isolated> {
    watch_panics();
    // tokio asks for a name on the calling thread, before it queues the work for the new one.
    builder.thread_name_fn(|| refuse(&calling_function()));
    Ok(scopeguard::guard(builder.build()?, runtime::Runtime::shutdown_background))
}

/// Fails the run, even if the program catches the panic with which this ends the call.
pub(super) fn refuse(what: &str) -> ! {
    fail(what);
    panic::resume_unwind(Box::new(current::unsupported(what).to_string()))
}

fn fail(what: &str) {
    if let Some(process) = current::process() {
        process.fail(current::unsupported(what));
    }
}

fn watch_panics() {
    static HOOK: Once = Once::new();
    if thread::panicking() {
        return;
    }
    HOOK.call_once(|| {
        let earlier = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if current::is_inside() {
                let message = panic.payload_as_str().unwrap_or("its payload is not a string");
                if message.contains("but IO is disabled") {
                    fail(&calling_function());
                }
                LATEST_PANIC.set(Some(message.to_owned()));
            }
            earlier(panic);
        }));
    });
}

/// The function of tokio's that the program has called, as far as the stack shows.
fn calling_function() -> String {
    const REAL: [&str; 7] =
        ["net", "fs", "process", "signal", "io::stdin", "io::stdout", "task::blocking"];
    let is_real = |name: &&str| {
        let path = name.trim_start_matches('<').strip_prefix("tokio::");
        path.is_some_and(|path| REAL.iter().any(|module| path.starts_with(module)))
    };
    let stack = Backtrace::force_capture().to_string();
    let mut functions = stack.lines().filter_map(|line| Some(line.split_once(": ")?.1));
    match functions.rfind(is_real) {
        Some(name) => format!("`{}`", name.split("::{").next().unwrap_or(name)),
        None => "tokio's sockets, files, processes, signals or blocking calls".to_owned(),
    }
}

/// Hides the runtime of a test's own thread from hosts that have none, since it is a real one.
pub(super) fn screen_if_needed() -> io::Result<Option<Isolated>> {
    let is_needed = runtime::Handle::try_current().is_ok();
    is_needed.then(|| isolated_runtime(runtime::Builder::new_current_thread())).transpose()
}

//! The errors of a run.

use std::any::type_name;
use std::collections::BTreeMap;
use std::{error, fmt, io};

use super::host::{Host, Idle};

/// A test that returns an error prints it with `Debug`, which would escape a `String`'s line breaks.
struct Report(String);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for Report {}

pub(super) fn error(kind: io::ErrorKind, text: String) -> io::Error {
    io::Error::new(kind, Report(text))
}

/// One line for each kind of task of `host` that waits, with what it waits for.
pub(super) fn describe_tasks(host: &Host, report: &mut String) {
    let mut counts = BTreeMap::new();
    for task in host.process.iter().flat_map(|process| process.waiting_tasks.all()) {
        let mut operations: Vec<_> = task.operations.iter().map(|name| short_name(name)).collect();
        operations.dedup();
        let awaited = match operations.is_empty() {
            true => "a wake from something that is not one of Otus's operations".to_owned(),
            false => operations.join(" or "),
        };
        if task.name != type_name::<Idle>() {
            *counts.entry((task_name(task.name), awaited)).or_insert(0) += 1;
        }
    }
    for ((task, awaited), count) in counts {
        let count = if count > 1 { format!(" ({count} of them)") } else { String::new() };
        *report += &format!("\n  on {:?}, {task}{count} waits for {awaited}", host.name);
    }
    if let Some(count @ 1..) = host.runtime.as_ref().map(|runtime| runtime.live_tasks()) {
        *report += &format!("\n  on {:?}, tasks of tokio's: {count}", host.name);
    }
}

/// `otus::sync::channel::Receiving<u8>` becomes `sync::Receiving`, as the public modules have it.
fn short_name(name: &str) -> String {
    let path: Vec<_> = name.split('<').next().unwrap_or(name).split("::").collect();
    match path[..] {
        ["otus", "executor", .., last] => last.to_owned(),
        ["otus", module, .., last] => format!("{module}::{last}"),
        _ => path.join("::"),
    }
}

/// The function that a task's future comes from, without the wrappers that libraries put around it.
fn task_name(name: &str) -> String {
    if name.starts_with("otus::sim::") {
        return "the program".to_owned();
    }
    let is_wrapper = |path: &str| {
        ["otus::", "core::", "alloc::", "tracing::"].iter().any(|start| path.starts_with(start))
    };
    let mut paths = name.split(['<', '>', ',', ' ', '(', ')', '&']).filter(|it| it.contains("::"));
    let path = paths.clone().find(|path| !is_wrapper(path) && !path.starts_with("::"));
    let path = path.or_else(|| paths.rfind(|path| path.starts_with("otus::"))).unwrap_or(name);
    format!("the task {}", path.trim_end_matches("::{{closure}}"))
}

//! The text of `otus-store info`: one `name: value` to a line.

use otus_store::Info;

pub(crate) fn describe(info: &Info) -> String {
    let mut lines = vec![
        format!("version: {}", info.version),
        format!("role: {}", if info.primary.is_some() { "mirror" } else { "primary" }),
        format!("store: {}", info.store),
        format!("uptime: {} s", info.uptime.as_secs()),
        format!("backend: {}", info.backend),
        format!("clients: {}", info.clients),
        format!("records: {}", info.records),
        format!("users: {}", info.users),
        format!("sequence: {}", info.sequence),
    ];
    for mirror in &info.mirrors {
        lines.push(format!("mirror: {}, lag {}", mirror.address, lag(mirror.lag, mirror.copying)));
    }
    if let Some(link) = &info.primary {
        lines.push(format!("primary: {}", link.address));
        lines.push(format!("lag: {}", lag(link.lag, link.copying)));
        lines.push(match link.silence {
            Some(silence) => format!("last_heard: {:.1} s ago", silence.as_secs_f64()),
            None => "last_heard: never".into(),
        });
        lines.extend(link.error.iter().map(|error| format!("error: {error}")));
    }
    lines.extend(info.counters.iter().map(|(name, count)| format!("{name}: {count}")));
    lines.join("\n") + "\n"
}

fn lag(writes: u64, copying: bool) -> String {
    format!("{writes} writes{}", if copying { " and a full copy" } else { "" })
}

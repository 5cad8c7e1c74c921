//! The text of `otus-store info`: one `name: value` to a line, or JSON.

use otus_store::Info;
use serde_json::{Value, json};

pub(crate) fn describe(info: &Info) -> String {
    let mut lines = vec![
        format!("version: {}", info.version),
        format!("role: {}", role(info)),
        format!("health: {}", health(info)),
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
        let known_lag = link.is_current().then(|| lag(link.lag, link.copying));
        lines.push(format!("lag: {}", known_lag.as_deref().unwrap_or("unknown")));
        lines.push(match link.silence {
            Some(silence) => format!("last_heard: {:.1} s ago", silence.as_secs_f64()),
            None => "last_heard: never".into(),
        });
        lines.extend(link.error.iter().map(|error| format!("error: {error}")));
    }
    lines.extend(info.counters.iter().map(|(name, count)| format!("{name}: {count}")));
    lines.join("\n") + "\n"
}

pub(crate) fn to_json(info: &Info) -> Value {
    let mirrors = info.mirrors.iter().map(
        |mirror| json!({ "address": mirror.address, "lag": mirror.lag, "copying": mirror.copying }),
    );
    let primary = info.primary.as_ref().map(|link| {
        json!({
            "address": link.address,
            "lag": link.is_current().then_some(link.lag),
            "copying": link.copying,
            "last_heard_seconds": link.silence.map(|silence| silence.as_secs_f64()),
            "error": link.error,
        })
    });
    let problems = info.problems();
    json!({
        "version": info.version,
        "role": role(info),
        "healthy": problems.is_empty(),
        "problems": problems,
        "store": info.store,
        "uptime_seconds": info.uptime.as_secs(),
        "backend": info.backend,
        "clients": info.clients,
        "records": info.records,
        "users": info.users,
        "sequence": info.sequence,
        "mirrors": Vec::from_iter(mirrors),
        "primary": primary,
        "counters": info.counters,
    })
}

fn role(info: &Info) -> &'static str {
    if info.primary.is_some() { "mirror" } else { "primary" }
}

fn health(info: &Info) -> String {
    let problems = info.problems();
    if problems.is_empty() {
        "healthy".into()
    } else {
        format!("unhealthy: {}", problems.join("; "))
    }
}

fn lag(writes: u64, copying: bool) -> String {
    format!("{writes} writes{}", if copying { " and a full copy" } else { "" })
}

//! Makes the names of types fit for people.

/// `otus::sync::channel::Receiving<u8>` becomes `sync::Receiving`, as the public modules have it.
pub(super) fn operation(name: &str) -> String {
    let path: Vec<_> = name.split('<').next().unwrap_or(name).split("::").collect();
    match path[..] {
        ["otus", "executor", .., last] => last.to_owned(),
        ["otus", module, .., last] => format!("{module}::{last}"),
        _ => path.join("::"),
    }
}

/// The function that a future comes from, without the wrappers that libraries put around it.
pub(super) fn function(name: &str) -> &str {
    let is_wrapper = |path: &str| {
        ["otus::", "core::pin::", "core::future::", "alloc::", "std::", "tracing::", "::"]
            .iter()
            .any(|start| path.starts_with(start))
    };
    let mut paths = name.split(['<', '>', ',', ' ', '(', ')', '&']).filter(|it| it.contains("::"));
    let path = paths.clone().find(|path| !is_wrapper(path));
    let path = path.or_else(|| paths.rfind(|path| path.starts_with("otus::"))).unwrap_or(name);
    path.trim_end_matches("::{{closure}}")
}

//! What the compiler tells a program whose deadline could not end its wait.

use std::io::Write;
use std::process::{Command, Stdio};
use std::{env, fs};

/// Checks `body` as a function's, against the latest build of Otus, and gives the errors.
fn errors_of(body: &str) -> String {
    let dependencies = env::current_exe().unwrap().parent().unwrap().to_owned();
    let otus = fs::read_dir(&dependencies)
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| {
            let name = entry.file_name().into_string().unwrap();
            name.starts_with("libotus-") && name.ends_with(".rlib")
        })
        .max_by_key(|entry| entry.metadata().unwrap().modified().unwrap())
        .unwrap();
    let output = tempfile::tempdir().unwrap();
    let mut compiler = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["-", "--edition=2024", "--crate-type=lib", "--emit=metadata", "-Awarnings"])
        .arg(format!("--out-dir={}", output.path().display()))
        .arg(format!("-Ldependency={}", dependencies.display()))
        .arg(format!("--extern=otus={}", otus.path().display()))
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let source = format!(
        "use otus::{{FutureExt, group}};
        use std::{{future::pending, io, time::*}};
        fn check(time: Duration, instant: Instant, token: &otus::CancelToken) {{ {body}; }}"
    );
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    String::from_utf8(compiler.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn an_output_that_cannot_carry_the_error_is_refused_with_the_way_out() {
    assert_eq!(errors_of("pending::<io::Result<()>>().cancel_after(time)"), "");
    for (body, way_out) in [
        ("async {}.cancel_after(time)", "time::timeout"),
        ("pending::<Option<u8>>().cancel_at(instant)", "time::timeout"),
        ("pending::<Result<u8, String>>().with_cancel(token)", "time::timeout"),
        ("pending::<Result<u8, &io::Error>>().within(time)", "time::timeout"),
        ("group::all((async {}, async {})).cancel_after(time)", "time::timeout"),
        ("group::first((pending::<u8>(), async {}))", "group::race"),
    ] {
        let errors = errors_of(body);
        assert!(errors.lines().next().is_some_and(|it| it.contains(way_out)), "{body}: {errors}");
    }
}

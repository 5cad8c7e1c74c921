//! The guide to adding a call, followed to the letter in a copy of the crate.

use crate::builds::{build, repository, run, scratch};
use crate::c_interface::compile;
use crate::process::*;
use crate::support::*;
use std::fs;
use std::path::Path;
use std::process::Command;

/// Each block of code with the text before it, whose last paragraph says where the code goes.
fn blocks() -> impl Iterator<Item = (&'static str, &'static str)> {
    let parts = Vec::from_iter(include_str!("../../adding-a-call.md").split("```"));
    let blocks = parts.chunks_exact(2).map(|pair| {
        let paragraph = pair[0].trim_end().rsplit("\n\n").next().unwrap();
        (paragraph, pair[1].split_once('\n').unwrap().1)
    });
    Vec::from_iter(blocks).into_iter()
}

/// Makes the edits that read: In `FILE`, above `TEXT`.
fn follow_guide(copy: &Path) {
    run(Command::new("cp").arg("-R").arg(repository().join("crates/otus-store/.")).arg(copy));
    let edits = Vec::from_iter(blocks().filter(|(paragraph, _)| paragraph.starts_with("In `")));
    assert_eq!(edits.len(), 7);
    for (paragraph, code) in edits {
        let quoted = Vec::from_iter(paragraph.split('`'));
        let (path, anchor) = (copy.join(quoted[1]), quoted[3]);
        let source = fs::read_to_string(&path).unwrap();
        assert_eq!(source.matches(anchor).count(), 1, "{anchor:?} in {path:?}");
        let line_start = source[..source.find(anchor).unwrap()].rfind('\n').unwrap() + 1;
        fs::write(path, [&source[..line_start], code, &source[line_start..]].concat()).unwrap();
    }
}

#[test]
fn each_place_that_the_guide_names_exists() {
    follow_guide(tempfile::tempdir().unwrap().path());
}

#[test]
#[ignore = "builds a copy of the crate"]
fn the_call_that_the_guide_adds_works_from_the_shell_and_from_c() {
    let workspace = scratch("guide");
    let copy = workspace.join("guide-store");
    _ = fs::remove_dir_all(&copy);
    follow_guide(&copy);
    let rewrite = |from: &Path, to: &Path, edit: &dyn Fn(String) -> String| {
        fs::write(to, edit(fs::read_to_string(from).unwrap())).unwrap();
    };
    let crates = format!("path = \"{}/crates/", repository().display());
    rewrite(&copy.join("Cargo.toml"), &copy.join("Cargo.toml"), &|text| {
        text.replace("path = \"../", &crates)
    });
    rewrite(&repository().join("Cargo.toml"), &workspace.join("Cargo.toml"), &|text| {
        let settings = text.split_once("[workspace.package]").unwrap().1;
        format!(
            "[workspace]\nmembers = [\"guide-store\"]\nresolver = \"3\"\n[workspace.package]{settings}"
        )
    });
    fs::copy(repository().join("Cargo.lock"), workspace.join("Cargo.lock")).unwrap();
    let library =
        format!("{}otus_store{}", std::env::consts::DLL_PREFIX, std::env::consts::DLL_SUFFIX);
    build(&workspace, &["otus-store", &library]);

    let folder = tempfile::tempdir().unwrap();
    let extended = |like: Command| {
        let mut command = Command::new(workspace.join("otus-store"));
        command.env("OTUS_STORE_PASSWORD", PASSWORD).args(like.get_args());
        command
    };
    let (_server, address) = Process::listen(&mut extended(serve(folder.path(), own_address())));
    admin(address).put("greeting", b"hello").unwrap();
    for (key, answer) in [("greeting", "true\n"), ("farewell", "false\n")] {
        assert_eq!(text(&succeeds(&mut extended(call(address, &["exists", key])), b"")), answer);
    }

    let source = workspace.join("exists.c");
    fs::write(&source, blocks().find(|(_, code)| code.contains("int main")).unwrap().1).unwrap();
    let (program, _folder) = compile(&copy, &source, &workspace);
    let mut program = Command::new(program);
    program.env_remove("LD_LIBRARY_PATH").env("OTUS_STORE_PASSWORD", PASSWORD);
    assert_eq!(succeeds(program.arg(address.to_string()), b""), b"true\n");
}

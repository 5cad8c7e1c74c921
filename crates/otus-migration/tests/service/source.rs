//! How little has to change.

use std::fs;
use std::path::Path;

#[test]
fn the_two_mains_differ_by_five_lines_at_most() {
    let (tokio, otus) =
        (include_str!("../../src/bin/on_tokio.rs"), include_str!("../../src/bin/on_otus.rs"));
    for (one, other) in [(tokio, otus), (otus, tokio)] {
        let own: Vec<_> = one.lines().filter(|line| !other.lines().any(|it| it == *line)).collect();
        assert!(own.len() <= 5, "{own:#?}");
    }
}

#[test]
fn the_rest_of_the_service_does_not_name_otus() {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    for path in entries.map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with("bin")) {
        let text = fs::read_to_string(&path).unwrap().to_lowercase();
        assert!(!text.contains("otus"), "{}", path.display());
    }
}

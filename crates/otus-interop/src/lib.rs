//! Nothing but tests, which are here so that building Otus's own never builds these peers.

/// Makes the Rust code of each page a documentation test.
macro_rules! manual {
    ($($(#[$condition:meta])? $name:ident $page:literal)*) => {$(
        #[cfg(doctest)]
        $(#[$condition])?
        #[doc = include_str!(concat!("../../../", $page))]
        mod $name {}
    )*};
}

// The store's own tests check its adding-a-call.md, whose pieces are parts of its source.
manual! {
    readme "README.md"
    readme_in_chinese "README.zh-CN.md"
    cancelling "docs/cancelling.md"
    data_server "crates/otus-store/README.md"
    ecosystem "docs/ecosystem.md"
    #[cfg(unix)] executors "docs/executors.md"
    files "docs/files.md"
    from_asio "docs/from-asio.md"
    from_tokio "docs/from-tokio.md"
    model "docs/model.md"
    #[cfg(unix)] objects "docs/objects.md"
    observing "docs/observing.md"
    #[cfg(unix)] processes "docs/processes.md"
    rpc "crates/otus-rpc/README.md"
    servers "docs/servers.md"
    simulation "docs/simulation.md"
    streams "docs/streams.md"
    tutorial "docs/tutorial.md"
}

#[test]
fn every_page_with_rust_code_is_tested() {
    let listed = include_str!("lib.rs");
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap() {
        let path = entry.unwrap().path();
        let page = format!("docs/{}", path.file_name().unwrap().display());
        let has_code = std::fs::read_to_string(path).is_ok_and(|text| text.contains("```rust"));
        assert!(!has_code || listed.contains(&page), "{page} is not in the list");
    }
}

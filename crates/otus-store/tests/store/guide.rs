//! The guide's code is the store's own.

use crate::support::*;

#[test]
fn each_piece_of_code_in_the_guide_is_compiled() {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let sources = squeeze(concat!(
        include_str!("../../src/protocol.rs"),
        include_str!("../../src/server/handlers.rs"),
        include_str!("guide.rs"),
        include_str!("roles.rs"),
    ));
    let guide = include_str!("../../../../docs/adding-a-call.md");
    let pieces = guide.split("```rust").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let pieces = Vec::from_iter(pieces);
    assert!(pieces.len() >= 3);
    for piece in pieces {
        assert!(sources.contains(&squeeze(piece)), "this is not in the sources: {piece}");
    }
}

#[test]
fn the_call_that_the_guide_adds_works() -> std::io::Result<()> {
    let store = Store::new();
    let client = store.admin();
    client.put("greeting", b"hello")?;
    assert_eq!(client.size("greeting")?, 5);
    assert_eq!(refusal(client.size("missing")), otus_store::Error::NotFound("missing".into()));
    Ok(())
}

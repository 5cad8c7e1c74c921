//! The refusal of plain text beyond loopback, on a network that is only simulated.

use crate::{Client, Endpoint, Server};
use otus::net::TcpListener;
use otus::sim::Sim;
use std::io::{self, ErrorKind};

#[test]
fn neither_side_uses_plain_text_beyond_loopback_unless_it_is_allowed_to() -> io::Result<()> {
    let mut sim = Sim::builder().build(0);
    sim.host("far", async |io| {
        let _listener = TcpListener::bind(&io, ([0, 0, 0, 0], 7400).into())?;
        std::future::pending().await
    });
    sim.run_for(std::time::Duration::from_millis(10))?;
    sim.client("near", async |io| {
        let refusal =
            Client::open(&io, &Endpoint::new("far:7400", "admin", "hoot")).await.unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::PermissionDenied, "{refusal}");
        let folder = tempfile::tempdir()?;
        let builder = Server::builder(folder.path()).listen(([0, 0, 0, 0], 7400).into());
        let refusal = builder.start(|| Ok("hoot".into())).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::PermissionDenied, "{refusal}");
        Ok(())
    });
    sim.run()
}

//! The HTTP/3 example, with ngtcp2's client.

#[expect(dead_code, reason = "the test takes the place of its `main`")]
#[path = "../../examples/http3.rs"]
mod example;

use std::fs;
use std::process::Command;

use otus::{Executor, ThreadPool};

use crate::authority::Authority;
use crate::support::*;

#[test]
#[ignore = "needs ngtcp2-client"]
fn ngtcp2_uploads_and_downloads_on_two_streams() {
    on_every_backend(|backend| {
        needs_real("ngtcp2's client");
        let pool = ThreadPool::builder().backend(backend).build().unwrap();
        let identity = Authority::new("ca").issue("localhost").identity();
        let endpoint = example::listen(&pool, loopback(), identity).unwrap();
        let address = endpoint.local_addr().unwrap();
        pool.spawn(example::serve(pool.handle(), endpoint));

        let (folder, body) = (tempfile::tempdir().unwrap(), pattern(1 << 20));
        fs::write(folder.path().join("upload"), &body).unwrap();
        let names = ["first", "second"];
        let output = Command::new("gtlsclient")
            .args(["--quiet", "--exit-on-all-streams-close", "--http-method=POST"])
            .args(["--data=upload", "--download=."])
            .args([address.ip().to_string(), address.port().to_string()])
            .args(names.map(|name| format!("https://localhost/{name}")))
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        for name in names {
            let expected = [format!("/{name}\n").as_bytes(), &body].concat();
            assert!(fs::read(folder.path().join(name)).unwrap() == expected, "{output:?}");
        }
        pool.stop();
    });
}

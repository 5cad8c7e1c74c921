//! `serve_dir` answers as tower-http's own `ServeDir` does.

use std::convert::Infallible;
use std::fs;

use axum::body::{Body, Bytes, to_bytes};
use axum::http::{HeaderMap, Request, Response, StatusCode};
use otus::compat::hyper::serve_dir;
use tower_http::services::ServeDir;
use tower_http::services::fs::ServeFileSystemResponseBody as FileBody;
use tower_service::Service;

use crate::support::*;

async fn ask(
    mut service: impl Service<Request<Body>, Response = Response<FileBody>, Error = Infallible>,
    line: &str,
) -> (StatusCode, HeaderMap, Bytes) {
    let words = Vec::from_iter(line.split(' '));
    let mut request = Request::builder().method(words[0]).uri(words[1]);
    if let [name, value] = words[2..] {
        request = request.header(name, value);
    }
    let (head, body) =
        service.call(request.body(Body::empty()).unwrap()).await.unwrap().into_parts();
    (head.status, head.headers, to_bytes(Body::new(body), usize::MAX).await.unwrap())
}

#[test]
fn every_kind_of_request_gets_the_answer_that_it_gets_on_tokio() {
    on_every_context(|ctx| {
        needs_real("tokio's files");
        let folder = tempfile::tempdir().unwrap();
        let public = folder.path().join("public");
        fs::create_dir_all(public.join("inner")).unwrap();
        let files = [
            ("large", 700_000),
            ("a.txt", 2000),
            ("a.txt.gz", 90),
            ("empty", 0),
            ("inner/index.html", 7),
            ("../secret", 7),
        ];
        for (name, len) in files {
            fs::write(public.join(name), pattern(len)).unwrap();
        }
        let cases = [
            ("GET /large", 200),
            ("GET /large range bytes=65000-400000", 206),
            ("GET /large range bytes=-10", 206),
            ("GET /large range bytes=700000-", 416),
            ("HEAD /large", 200),
            ("GET /a.txt", 200),
            ("GET /a.txt accept-encoding gzip", 200),
            ("GET /a.txt if-none-match *", 304),
            ("GET /empty accept-encoding gzip", 200),
            ("GET /inner", 307),
            ("GET /inner/", 200),
            ("GET /", 404),
            ("GET /missing", 404),
            ("GET /a.txt/below", 404),
            ("HEAD /a.txt/below", 404),
            ("GET /../secret", 404),
            ("GET /a%00b", 404),
            ("PUT /a.txt", 405),
        ];
        let tokio = tokio::runtime::Builder::new_current_thread().build().unwrap();
        for (line, status) in cases {
            evict(&public.join("large"));
            let got = ctx.block_on(ask(serve_dir(&ctx, &public).precompressed_gzip(), line));
            assert_eq!(got.0, status, "{line}");
            let expected = tokio.block_on(ask(ServeDir::new(&public).precompressed_gzip(), line));
            assert!(got == expected, "{line}: {:?}", got.1);
        }
    });
}

/// Takes a file out of the cache where that can be done, so that reading it has to wait.
fn evict(_path: &std::path::Path) {
    #[cfg(target_os = "linux")]
    {
        let file = fs::File::open(_path).unwrap();
        file.sync_all().unwrap();
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    }
}

#[test]
fn a_file_that_grows_is_sent_at_the_length_that_was_announced() {
    on_every_context(|ctx| {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        ctx.block_on(async {
            otus::fs::create_dir_all(&ctx, folder.path()).await.unwrap();
            otus::fs::write(&ctx, &path, "early").await.unwrap();
            let request = Request::get("/log").body(Body::empty()).unwrap();
            let response = serve_dir(&ctx, folder.path()).call(request).await.unwrap();
            let log = otus::fs::File::options().append(true).open(&ctx, &path).await.unwrap();
            log.write_all(" late").await.unwrap();
            assert_eq!(to_bytes(Body::new(response.into_body()), 99).await.unwrap(), "early");
        });
    });
}

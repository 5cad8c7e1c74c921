use crate::process::*;
use crate::support::*;
use otus_store::{BlockingItems, CallError, Edit, Error, Role, WatchEvent};
use std::thread;

/// The next event that has edits.
fn next_write(
    events: &mut BlockingItems<WatchEvent, Error>,
) -> Result<WatchEvent, CallError<Error>> {
    events.find(|event| !event.as_ref().is_ok_and(|event| event.edits.is_empty())).unwrap()
}

#[test]
fn a_watch_sees_its_prefix_in_order_with_batches_whole_and_resumes_after_a_restart() {
    let store = Store::new();
    let client = store.admin().with_timeout(PATIENCE);
    client.put("a/before", b"").unwrap();
    let mut events = client.watch("a/", None);
    let first = events.next().unwrap().unwrap();
    assert_eq!((first.sequence, first.edits), (2, vec![]));
    client.batch(vec![put("a/1", "x"), put("b", ""), put("a/2", "y")]).unwrap();
    client.add_user("a", Role::Reader, PASSWORD).unwrap();
    client.delete("a/1").unwrap();
    let batch = next_write(&mut events).unwrap();
    assert_eq!((batch.sequence, batch.edits), (3, vec![put("a/1", "x"), put("a/2", "y")]));
    let delete = next_write(&mut events).unwrap();
    assert_eq!(
        (delete.sequence, &delete.edits[..]),
        (5, &[Edit::Delete { key: "a/1".into() }][..])
    );

    store.server.shutdown(PATIENCE).unwrap();
    assert_eq!(refusal(next_write(&mut events)), Error::Closing);
    let server = start(store.folder.path(), |builder| builder);
    let client = admin(server.local_addr()).with_timeout(PATIENCE);
    assert_eq!(next_write(&mut client.watch("a/", Some(3))).unwrap(), delete);
    let ahead = next_write(&mut client.watch("", Some(u64::MAX)));
    assert_eq!(refusal(ahead), Error::NoSuchWrite { asked: u64::MAX, last: 5 });
}

#[test]
fn a_watcher_that_falls_behind_the_log_is_told_so_and_skips_nothing_before() {
    let store = Store::with(|builder| builder.log_bytes(1 << 20));
    let (watcher, writer) = (store.admin().with_timeout(PATIENCE), store.admin());
    let mut events = watcher.watch("", None);
    let mut seen = events.next().unwrap().unwrap().sequence;
    for _ in 0..16 {
        writer.batch(vec![put("k", vec![0; 300_000])]).unwrap();
    }
    let error = loop {
        match next_write(&mut events) {
            Ok(event) => assert_eq!(event.sequence, seen + 1),
            failure => break refusal(failure),
        }
        seen += 1;
    };
    assert!(matches!(error, Error::TooFarBehind { after, .. } if after == seen), "{error}");
    assert!(events.next().is_none());
    fails(&mut call(store.server.local_addr(), &["watch", "--after", "1"]), b"", "too far behind");
}

#[test]
fn a_watch_that_resumes_on_a_restored_server_is_refused_if_its_last_write_may_be_lost() {
    let store = Store::new();
    let client = store.admin().with_timeout(PATIENCE);
    let mut events = client.watch("", Some(1));
    client.put("kept", b"").unwrap();
    let folder = restored_copy(&client);
    client.put("lost", b"").unwrap();
    let [kept, lost] = [(); 2].map(|()| next_write(&mut events).unwrap());

    let server = start(folder.path(), |builder| builder);
    let client = admin(server.local_addr()).with_timeout(PATIENCE);
    client.put("another", b"").unwrap();
    let first = |mut events: BlockingItems<WatchEvent, Error>| events.next().unwrap();
    assert_eq!(
        first(client.resume_watch("", kept.position())).unwrap().position(),
        kept.position()
    );
    assert_eq!(refusal(first(client.resume_watch("", lost.position()))), Error::AnotherHistory(3));
    assert_eq!(first(client.watch("", Some(kept.sequence))).unwrap().position(), kept.position());
    assert_eq!(refusal(first(client.watch("", Some(lost.sequence)))), Error::AmbiguousWrite(3));

    let resume =
        |after: &[&str]| call(server.local_addr(), &[&["watch", "--after"], after].concat());
    fails(&mut resume(&[&lost.position().to_string()]), b"", "restored or promoted");
    fails(&mut resume(&["3", "--run", &lost.run.to_string()]), b"", "restored or promoted");
    fails(&mut resume(&["3"]), b"", "restored or promoted");
    let mut watcher = Process::spawn(&mut resume(&[&kept.position().to_string()]));
    let another = first(client.watch("", None)).unwrap().position();
    assert_eq!(
        watcher.lines().recv_timeout(PATIENCE).unwrap(),
        format!("{another}\tput\tanother\t")
    );
}

#[test]
fn a_watcher_of_a_quiet_prefix_is_not_left_behind_by_the_writes_to_others() {
    let store = Store::with(|builder| builder.log_bytes(1 << 20));
    let client = store.admin().with_timeout(PATIENCE);
    let mut events = client.watch("quiet/", None);
    events.next().unwrap().unwrap();
    for round in 0..2 {
        for _ in 0..8 {
            client.put("quiet", &vec![0; 300_000]).unwrap();
        }
        client.batch(vec![put("é", ""), put("quiet/é", [round])]).unwrap();
        assert_eq!(next_write(&mut events).unwrap().edits, [put("quiet/é", [round])]);
    }
}

#[test]
fn a_compaction_keeps_the_writes_that_a_slow_watcher_has_yet_to_see() {
    let store = Store::new();
    let (watcher, writer) = (store.admin().with_timeout(PATIENCE), store.admin());
    let mut events = watcher.watch("", None);
    events.next().unwrap().unwrap();
    for number in 0..40 {
        writer.put("k", &vec![number; 300_000]).unwrap();
    }
    writer.compact().unwrap();
    for number in 0..40 {
        assert!(next_write(&mut events).unwrap().edits == [put("k", vec![number; 300_000])]);
    }
}

#[test]
fn a_watch_ends_with_its_login() {
    let store = Store::new();
    let admin = store.admin();
    admin.add_user("ann", Role::Reader, PASSWORD).unwrap();
    let mut events = store.user("ann").with_timeout(PATIENCE).watch("", None);
    events.next().unwrap().unwrap();
    admin.remove_user("ann").unwrap();
    admin.put("secret", b"").unwrap();
    assert_eq!(refusal(next_write(&mut events)), Error::LoginRevoked);
}

#[test]
fn conditional_puts_lose_no_increment_and_a_watcher_sees_each_once() {
    let store = Store::new();
    let client = store.admin().with_timeout(PATIENCE);
    assert_eq!(refusal(client.put_if("n", Some(b""), &[9])), Error::Conflict("n".into()));
    client.put_if("n", None, &[0]).unwrap();
    let mut events = client.watch("n", None);
    let increment = || loop {
        let value = client.get("n").unwrap();
        match client.put_if("n", Some(&value), &[value[0] + 1]) {
            Ok(()) => return,
            failure => assert_eq!(refusal(failure), Error::Conflict("n".into())),
        }
    };
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| (0..10).for_each(|_| increment()));
        }
    });
    for count in 1..=40 {
        assert_eq!(next_write(&mut events).unwrap().edits, [put("n", [count])]);
    }
}

#[test]
fn the_program_watches_and_puts_on_conditions() {
    let store = Store::new();
    let call = |words: &[&str]| call(store.server.local_addr(), words);
    let mut watcher = Process::spawn(&mut call(&["watch", "k", "--after", "1"]));
    let lines = watcher.lines();
    let file = store.folder.path().join("expected").display().to_string();
    std::fs::write(&file, b"a\t\n\xff").unwrap();

    succeeds(&mut call(&["put", "k", "--if-absent"]), b"-1");
    for stale in [&["--if-absent"][..], &["--if-value", ""], &["--if-file", &file]] {
        let output = run(call(&["put", "k"]).args(stale), b"never");
        assert_eq!(output.status.code(), Some(3), "{}", text(&output.stderr));
    }
    succeeds(&mut call(&["put", "k", "--if-value", "-1"]), b"a\t\n\xff");
    succeeds(&mut call(&["put", "k", "--if-file", &file]), "größe".as_bytes());
    succeeds(&mut call(&["delete", "k"]), b"");
    let run = format!("@{}\t", store.admin().watch("", None).next().unwrap().unwrap().run);
    for expected in ["2\tput\tk\t-1", "3\tput\tk\ta\\t\\n\\xff", "4\tput\tk\tgröße", "5\tdelete\tk"]
    {
        assert_eq!(lines.recv_timeout(PATIENCE).unwrap(), expected.replacen('\t', &run, 1));
    }
    drop(store);
    assert!(text(&watcher.wait().stderr).contains("resume it with --after 5"));
}

use crate::support::*;
use otus_store::limits::{MAX_BATCH_BYTES, MAX_VALUE_BYTES};
use otus_store::{BlockingClient, Error, Role};
use std::net::TcpListener;

fn mirror_of(primary: &Store) -> Store {
    Store::with(|builder| builder.mirror_of(primary.endpoint()))
}

fn full_copies(mirror: &BlockingClient) -> u64 {
    mirror.info().unwrap().counters["full_copies"]
}

#[track_caller]
fn await_error(mirror: &BlockingClient, cause: &str) {
    eventually(cause, || mirror.info().unwrap().primary?.error.filter(|text| text.contains(cause)));
}

#[test]
fn a_mirror_copies_and_then_follows_records_and_users() {
    let primary = Store::new();
    let writer = primary.admin();
    writer.batch(vec![put("old", "1"), put("gone", "2")]).unwrap();
    let mirror = mirror_of(&primary);
    let reader = mirror.admin();
    writer.put("new", b"3").unwrap();
    writer.delete("gone").unwrap();
    writer.add_user("ann", Role::Reader, PASSWORD).unwrap();
    catch_up(&reader, &writer);

    assert_eq!(records(&mirror.user("ann")), records(&writer));
    let link = reader.info().unwrap().primary.unwrap();
    assert_eq!((link.lag, link.error, link.silence.is_some()), (0, None, true));
    eventually("the mirror to confirm", || {
        (writer.info().unwrap().mirrors[0].lag == 0).then_some(())
    });
}

#[test]
fn a_restarted_mirror_resumes_unless_it_is_too_far_behind() {
    let primary = Store::with(|builder| builder.log_bytes(1000).mirror_timeout(SHORT_TIMEOUT));
    let writer = primary.admin();
    let mirror = mirror_of(&primary);
    catch_up(&mirror.admin(), &writer);
    drop(mirror.server);
    for (size, copies) in [(100, 0), (200_000, 1)] {
        writer.put(&size.to_string(), &vec![1; size]).unwrap();
        await_short_log(&writer, 1000);
        let server = start(mirror.folder.path(), |builder| builder.mirror_of(primary.endpoint()));
        let reader = admin(server.local_addr());
        catch_up(&reader, &writer);
        assert_eq!((records(&reader), full_copies(&reader)), (records(&writer), copies));
    }
}

#[test]
fn a_mirror_refuses_another_primary_and_resumes_with_its_own() {
    let primary = Store::new();
    let address = primary.server.local_addr();
    primary.admin().put("own", b"1").unwrap();
    let mirror = mirror_of(&primary);
    let reader = mirror.admin();

    primary.server.shutdown(PATIENCE).unwrap();
    let other = Store::with(|builder| builder.listen(address));
    other.admin().put("foreign", b"2").unwrap();
    await_error(&reader, "the mirror belongs to store");
    assert_eq!(records(&reader), [("own".into(), "1".into())].into());

    drop(other);
    let _primary = start(primary.folder.path(), |builder| builder.listen(address));
    let writer = admin(address);
    writer.put("later", b"3").unwrap();
    catch_up(&reader, &writer);
    assert_eq!((records(&reader), full_copies(&reader)), (records(&writer), 1));
}

#[test]
fn a_mirror_whose_user_is_demoted_gets_nothing_more() {
    let primary = Store::with(|builder| builder.mirror_timeout(SHORT_TIMEOUT));
    let writer = primary.admin();
    writer.add_user("mirror", Role::Admin, PASSWORD).unwrap();
    let as_mirror = endpoint(primary.server.local_addr(), "mirror");
    let mirror = Store::with(|builder| builder.mirror_of(as_mirror));
    let reader = mirror.admin();
    let before = reader.info().unwrap().sequence;
    writer.set_role("mirror", Role::Writer).unwrap();
    await_error(&reader, "takes the role admin");
    assert_eq!(reader.info().unwrap().sequence, before);
}

#[test]
fn a_mirror_answers_nothing_before_its_first_copy() {
    let silent = TcpListener::bind(own_address()).unwrap();
    let primary = endpoint(silent.local_addr().unwrap(), "admin");
    let mirror = Store::with(|builder| builder.mirror_of(primary));
    assert_eq!(refusal(mirror.stranger().log_in("admin", PASSWORD)), Error::NotReady);
}

#[test]
fn the_largest_update_reaches_the_mirror() {
    let primary = Store::with(|builder| builder.mirror_timeout(SHORT_TIMEOUT));
    let writer = primary.admin();
    let mirror = mirror_of(&primary);
    catch_up(&mirror.admin(), &writer);
    drop(mirror.server);
    // An update that is not quite full takes one more write, however large.
    writer.batch(vec![put("a", vec![1; MAX_VALUE_BYTES - 1000])]).unwrap();
    let half = vec![2; MAX_BATCH_BYTES / 2 - 1];
    writer.batch(vec![put("b", half.clone()), put("c", half)]).unwrap();

    let server = start(mirror.folder.path(), |builder| builder.mirror_of(primary.endpoint()));
    let reader = admin(server.local_addr());
    catch_up(&reader, &writer);
    assert!(records(&reader) == records(&writer));
    assert_eq!(full_copies(&reader), 0);
}

#[cfg(unix)]
#[test]
fn a_stopped_mirror_that_is_distant_does_not_hold_the_primary_up() {
    use crate::process::{Process, call, fails, serve};
    let primary = Store::with(|builder| builder.log_bytes(1 << 20).mirror_timeout(10 * PATIENCE));
    let writer = primary.admin();
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--distant", "--mirror-of", &primary.server.local_addr().to_string()];
    let (mirror, address) = Process::listen(serve(folder.path(), own_address()).args(flags));
    let reader = admin(address);

    await_level(&writer);
    mirror.signal("STOP");
    // More than the log, and than a socket's buffers.
    for number in 0..16 {
        writer.batch(vec![put(&(number % 2).to_string(), vec![number; 512 << 10])]).unwrap();
    }
    await_short_log(&writer, 1 << 20);
    assert!(writer.info().unwrap().mirrors[0].lag >= 15);
    let health = ["health", "--max-lag", "10"];
    fails(&mut call(primary.server.local_addr(), &health), b"", "writes behind");
    mirror.signal("CONT");
    catch_up(&reader, &writer);
    assert!(records(&reader) == records(&writer));
}

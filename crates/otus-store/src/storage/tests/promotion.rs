use super::*;

fn follow(disk: &Disk, primary: &Storage, learns_runs: bool) {
    let mirror = disk.open(&as_mirror());
    while mirror.position() != primary.position() {
        let update = primary.update_for(&mirror.position(), usize::MAX).unwrap();
        mirror.apply_with(&update, learns_runs.then(|| primary.runs().unwrap()).as_ref()).unwrap();
    }
}

fn promoted(disk: &Disk) -> Storage {
    disk.open(&as_mirror()).promote(false).unwrap();
    disk.open(&Options::default())
}

/// A mirror stopped after each of five writes, with a restart of their primary after the second.
fn mirrors(learn_runs: bool) -> [Disk; 5] {
    let disk = Disk::default();
    let mut primary = disk.open(&Options::default());
    [1, 2, 3, 4, 5].map(|n| {
        if n == 3 {
            primary = disk.after_power_cut().open(&Options::default());
        }
        write(&primary, put(&n.to_string(), [n])).unwrap();
        let mirror = Disk::default();
        follow(&mirror, &primary, learn_runs);
        mirror
    })
}

#[test]
fn a_promoted_mirror_is_followed_by_those_that_were_not_ahead_of_it() {
    // A mirror's folder from version 0.1.0 knows only the last run, and cannot vouch for earlier ones.
    for (learn_runs, unknown) in [(true, 0), (false, 2)] {
        let [a, b, c, chosen, ahead] = mirrors(learn_runs);
        let level = chosen.after_power_cut();
        let (primary, ahead) = (promoted(&chosen), ahead.open(&as_mirror()));
        for sequence in 5..8 {
            assert_eq!(primary.update_for(&ahead.position(), 1).unwrap_err(), Error::Diverged);
            assert_eq!(write(&primary, put("new", "")), Ok(sequence));
        }
        for (index, disk) in [a, b, c, level].into_iter().enumerate() {
            let mirror = disk.open(&as_mirror());
            if index < unknown {
                assert_eq!(primary.update_for(&mirror.position(), 1).unwrap_err(), Error::Diverged);
            } else {
                let copies = catch_up(&mirror, &primary, 1).iter().any(Update::starts_copy);
                assert_eq!(copies, index < 3);
            }
        }
    }
}

#[test]
fn two_mirrors_that_are_both_promoted_refuse_each_other_s_followers() {
    let [.., disk] = mirrors(true);
    let [one, other] = [disk.after_power_cut(), disk.after_power_cut()].map(|disk| promoted(&disk));
    for primary in [&one, &other] {
        write(primary, put("k", "the same")).unwrap();
    }
    follow(&disk, &one, true);
    let position = disk.open(&as_mirror()).position();
    assert_eq!(other.update_for(&position, 1).unwrap_err(), Error::Diverged);
}

#[test]
fn an_unfinished_copy_is_never_promoted() {
    let primary = Disk::default().open(&short_log(0));
    let [disk, sibling] = [(); 2].map(|()| Disk::default());
    write_all(&primary, [put("a", "old"), put("b", "old")]);
    pull(&disk.open(&as_mirror()), &primary, 1);
    assert_eq!(disk.open(&as_mirror()).promote(true), Err(Error::NotReady));

    follow(&disk, &primary, true);
    let old = records(&primary);
    write_all(&primary, [put("a", "new"), put("b", "new")]);
    assert!(pull(&disk.open(&as_mirror()), &primary, 1).starts_copy());
    follow(&sibling, &primary, true);
    assert_eq!(disk.open(&as_mirror()).promote(false), Err(Error::CopyUnfinished));
    disk.open(&as_mirror()).promote(true).unwrap();
    let promoted = disk.open(&Options::default());
    assert_eq!(records(&promoted), old);
    // It has the same number, and other data.
    let position = sibling.open(&as_mirror()).position();
    assert_eq!(promoted.update_for(&position, 1).unwrap_err(), Error::Diverged);
    catch_up(&Disk::default().open(&as_mirror()), &promoted, 1);
}

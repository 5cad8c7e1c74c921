use super::*;
use crate::limits::{MAX_NAME_BYTES, MAX_PASSWORD_BYTES, MAX_USERS};
use crate::storage::{generate_password, password::DECOY};
use argon2::{Argon2, PasswordVerifier, password_hash};

fn set_role(name: &str, role: Role) -> Write {
    Write::SetRole { name: name.into(), role }
}

fn set_password(name: &str, password: &str) -> Write {
    Write::SetPassword { name: name.into(), hash: hash_of(password).unwrap() }
}

fn remove(name: &str) -> Write {
    Write::RemoveUser { name: name.into() }
}

#[test]
fn only_the_right_name_and_password_log_in() {
    let storage = primary();
    write(&storage, add_user_with("ops", Role::Writer, "secret")).unwrap();
    assert_eq!(storage.role(&storage.log_in("ops", "secret").unwrap()), Ok(Role::Writer));
    for (name, password) in [("ops", "Secret"), ("ops", ""), ("other", "secret"), ("", "")] {
        assert_eq!(storage.log_in(name, password).unwrap_err(), Error::LoginFailed);
    }
}

#[test]
fn an_accent_matches_however_it_was_typed() {
    let storage = primary();
    write(&storage, add_user_with("ops", Role::Reader, "caf\u{e9}")).unwrap();
    assert_eq!(storage.log_in("ops", "cafe\u{301}").unwrap().name(), "ops");
}

#[test]
fn an_unknown_user_is_checked_against_a_hash_as_costly_as_a_real_one() {
    let real = hash_of("secret").unwrap().0;
    let costs = |hash: &str| hash.rsplitn(3, '$').last().unwrap().to_owned();
    assert_eq!((costs(DECOY), DECOY.len()), (costs(&real), real.len()));
    // A malformed decoy would fail too, but at once.
    let verdict = Argon2::default().verify_password(b"secret", DECOY);
    assert_eq!(verdict, Err(password_hash::Error::PasswordInvalid));
}

#[test]
fn a_new_hash_is_one_that_any_argon2_verifies() {
    let hash = hash_of("secret").unwrap().0;
    assert_eq!(Argon2::default().verify_password(b"secret", &*hash), Ok(()));
}

#[test]
fn a_login_follows_the_role_and_ends_with_the_password_or_the_user() {
    let storage = primary();
    write(&storage, add_user_with("ops", Role::Writer, "old")).unwrap();
    let login = storage.log_in("ops", "old").unwrap();
    write(&storage, set_role("ops", Role::Reader)).unwrap();
    assert_eq!(storage.role(&login), Ok(Role::Reader));
    write(&storage, set_password("ops", "new")).unwrap();
    assert_eq!(storage.role(&login), Err(Error::LoginRevoked));

    let login = storage.log_in("ops", "new").unwrap();
    assert_eq!(storage.role(&login), Ok(Role::Reader));
    write(&storage, remove("ops")).unwrap();
    assert_eq!(storage.role(&login), Err(Error::LoginRevoked));
    write(&storage, add_user_with("ops", Role::Admin, "new")).unwrap();
    assert_eq!(storage.role(&login), Err(Error::LoginRevoked));
}

#[test]
fn the_last_admin_stays_even_when_two_are_removed_in_one_group() {
    let storage = primary();
    write_all(&storage, [add_user("a", Role::Admin), add_user("b", Role::Admin)]);
    let group =
        vec![remove("a"), remove("b"), set_role("b", Role::Writer), set_role("b", Role::Admin)];
    assert_eq!(storage.commit(group), [Ok(3), Err(Error::LastAdmin), Err(Error::LastAdmin), Ok(4)]);
    assert_eq!(storage.users().unwrap(), [crate::User { name: "b".into(), role: Role::Admin }]);
}

#[test]
fn a_bad_change_to_the_users_names_its_cause() {
    let storage = primary();
    write_all(&storage, (0..MAX_USERS).map(|n| add_user(&format!("u{n}"), Role::Reader)));
    let unknown = Error::NoSuchUser("none".into());
    let cases = [
        (add_user("u0", Role::Admin), Error::UserExists("u0".into())),
        (add_user("one.more@site", Role::Reader), Error::TooManyUsers),
        (add_user("", Role::Reader), Error::InvalidName),
        (add_user("two\nlines", Role::Reader), Error::InvalidName),
        (add_user(&"n".repeat(MAX_NAME_BYTES + 1), Role::Reader), Error::InvalidName),
        (set_role("none", Role::Reader), unknown.clone()),
        (set_password("none", "secret"), unknown.clone()),
        (remove("none"), unknown),
    ];
    for (refused, error) in cases {
        assert_eq!(write(&storage, refused), Err(error));
    }
    assert_eq!(storage.position().sequence(), MAX_USERS as u64);
}

#[test]
fn empty_and_overlong_passwords_are_refused() {
    assert_eq!(hash_of(""), Err(Error::EmptyPassword));
    let long = "p".repeat(MAX_PASSWORD_BYTES + 1);
    assert!(matches!(hash_of(&long), Err(Error::TooLarge { .. })));
    assert!(matches!(primary().log_in("ops", &long), Err(Error::TooLarge { .. })));
}

#[test]
fn generated_passwords_are_long_and_differ() {
    let password = generate_password().unwrap();
    assert_eq!(password.len(), 32);
    assert_ne!(password, generate_password().unwrap());
}

#[test]
fn debug_output_shows_no_hash() {
    assert!(!format!("{:?}", add_user("ops", Role::Admin)).contains("argon2"));
}

//! The commands that call a server.

use crate::arguments::{Call, Reach, UserCall};
use crate::info::describe;
use anyhow::{Context, Result, ensure};
use otus_store::limits::{MAX_PASSWORD_BYTES, MAX_VALUE_BYTES};
use otus_store::{BlockingClient, DEFAULT_ADDRESS, Endpoint, ListRequest, escape_key};
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::process;

pub(crate) fn run(call: Call, reach: &Reach) -> Result<()> {
    let address = reach.server.clone().unwrap_or_else(|| DEFAULT_ADDRESS.to_string());
    let server = &reach.endpoint(&address)?;
    match call {
        Call::Put { key } => {
            let value = read_input("value", MAX_VALUE_BYTES)?;
            Ok(open(server)?.put(&key, &value)?)
        }
        Call::Get { key } => print(open(server)?.get(&key)?),
        Call::Delete { key } => Ok(open(server)?.delete(&key)?),
        Call::List { prefix, recursive } => {
            let mut request = ListRequest::new(prefix.unwrap_or_default());
            request.recursive = recursive;
            list(&open(server)?, request)
        }
        Call::Info => print(describe(&open(server)?.info()?)),
        Call::User(call) => manage_users(call, server),
    }
}

fn list(client: &BlockingClient, mut request: ListRequest) -> Result<()> {
    loop {
        let page = client.list(request.clone())?;
        let lines = page.entries.iter().map(|entry| format!("{}\n", escape_key(entry.name())));
        print(lines.collect::<String>())?;
        let Some(next) = page.next else { return Ok(()) };
        request.start = next;
    }
}

fn manage_users(call: UserCall, server: &Endpoint) -> Result<()> {
    let client = open(server)?;
    match call {
        UserCall::List => {
            for user in client.users()? {
                print(format!("{}\t{}\n", user.name, user.role))?;
            }
        }
        UserCall::Add { name, role } => client.add_user(&name, role, &read_password()?)?,
        UserCall::Remove { name } => client.remove_user(&name)?,
        UserCall::Role { name, role } => client.set_role(&name, role)?,
        UserCall::Password { name: Some(name) } if name != server.user() => {
            client.set_password(&name, &read_password()?)?;
        }
        UserCall::Password { .. } => client.change_password(&read_password()?)?,
    }
    Ok(())
}

fn open(server: &Endpoint) -> Result<BlockingClient> {
    BlockingClient::open(server).with_context(|| format!("cannot log in to {}", server.address()))
}

fn read_input(what: &str, limit: usize) -> Result<Vec<u8>> {
    let mut input = Vec::new();
    let mut source = io::stdin().take(limit as u64 + 1);
    source.read_to_end(&mut input).context("cannot read standard input")?;
    ensure!(input.len() <= limit, "the {what} is too large: the limit is {limit} bytes");
    Ok(input)
}

fn read_password() -> Result<String> {
    if io::stdin().is_terminal() {
        let password = rpassword::prompt_password("New password: ")?;
        ensure!(password == rpassword::prompt_password("Again: ")?, "the passwords differ");
        return Ok(password);
    }
    // With room for what an editor may put around it.
    let input = read_input("password file", MAX_PASSWORD_BYTES + "\u{feff}\r\n".len())?;
    let text = str::from_utf8(&input).context("the password is not UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

fn print(output: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout();
    match stdout.write_all(output.as_ref()).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => process::exit(0),
        written => written.context("cannot write to standard output"),
    }
}

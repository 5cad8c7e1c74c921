//! The commands that call a server.

use crate::arguments::{Call, Condition, Reach, UserCall};
use crate::input::{read_all, read_password};
use crate::output::print;
use crate::text::show_key;
use crate::{backup, import, info, ranges, watch};
use anyhow::{Context, Result, ensure};
use otus_store::limits::MAX_VALUE_BYTES;
use otus_store::{BlockingClient, DEFAULT_ADDRESS, Endpoint, ListRequest, ScanRequest};
use std::fs::File;
use std::io;
use std::time::Duration;

pub(crate) fn run(call: Call, reach: &Reach) -> Result<()> {
    let address = reach.server.clone().unwrap_or_else(|| DEFAULT_ADDRESS.to_string());
    let server = &reach.endpoint(&address)?;
    match call {
        Call::Put { key, condition } => put(server, &key, condition),
        Call::Get { key } => print(open(server)?.get(&key)?),
        Call::Delete { key } => Ok(open(server)?.delete(&key)?),
        Call::DeleteRange { prefix, bounds } => {
            let range = ranges::range(Some(prefix), bounds)?;
            ranges::delete(&open(server)?, range)
        }
        Call::Scan { prefix, bounds, reverse, limit } => {
            let request = ScanRequest::new(ranges::range(prefix, bounds)?).reverse(reverse);
            ranges::scan(&open(server)?, request.limit(limit.unwrap_or(u64::MAX)))
        }
        Call::Import(settings) => import::run(&open(server)?, settings),
        Call::Export { prefix, bounds } => {
            let range = ranges::range(prefix, bounds)?;
            ranges::export(&open(server)?, range)
        }
        Call::List { prefix, recursive } => {
            let mut request = ListRequest::new(prefix.unwrap_or_default());
            request.recursive = recursive;
            list(&open(server)?, request)
        }
        Call::Watch { prefix, after, run } => {
            let after =
                after.map(|after| run.map_or(after.clone(), |run| format!("{after}@{run}")));
            watch::run(&open(server)?, &prefix.unwrap_or_default(), after.as_deref())
        }
        Call::Info { json: false } => print(info::describe(&open(server)?.info()?)),
        Call::Info { json: true } => {
            print(format!("{:#}\n", info::to_json(&open(server)?.info()?)))
        }
        Call::Health { max_lag } => check_health(&open(server)?, max_lag),
        Call::Backup { file } => backup::back_up(&open(server)?, &file, reach.timeout),
        Call::Compact => {
            let done =
                open(server)?.with_timeout(reach.timeout.unwrap_or(Duration::MAX)).compact()?;
            print(format!(
                "the data file went from {} to {} bytes\n",
                done.bytes_before, done.bytes_after
            ))
        }
        Call::ForgetMirror { address } => Ok(open(server)?.forget_mirror(address.trim())?),
        Call::User(call) => manage_users(call, server),
    }
}

fn put(server: &Endpoint, key: &str, condition: Condition) -> Result<()> {
    let Condition { if_value, if_file, if_absent } = condition;
    let expected = match if_file {
        Some(path) => {
            let file =
                File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
            Some(read_all(file, "expected value", MAX_VALUE_BYTES)?)
        }
        None => if_value.map(|text| text.into_encoded_bytes()),
    };
    let value = read_all(io::stdin(), "value", MAX_VALUE_BYTES)?;
    if expected.is_some() || if_absent {
        return Ok(open(server)?.put_if(key, expected.as_deref(), &value)?);
    }
    Ok(open(server)?.put(key, &value)?)
}

fn check_health(client: &BlockingClient, max_lag: Option<u64>) -> Result<()> {
    let info = client.info()?;
    let mut problems = info.problems();
    let max_lag = max_lag.unwrap_or(u64::MAX);
    if let Some(link) = info.primary.filter(|link| link.lag > max_lag) {
        problems.push(format!("{} writes behind {}", link.lag, link.address));
    }
    for mirror in info.mirrors.iter().filter(|mirror| mirror.lag > max_lag) {
        problems.push(format!("the mirror at {} is {} writes behind", mirror.address, mirror.lag));
    }
    ensure!(problems.is_empty(), "unhealthy: {}", problems.join("; "));
    print("healthy\n")
}

fn list(client: &BlockingClient, mut request: ListRequest) -> Result<()> {
    loop {
        let page = client.list(request.clone())?;
        let lines = page.entries.iter().map(|entry| format!("{}\n", show_key(entry.name())));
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

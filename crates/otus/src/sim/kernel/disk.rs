//! A host's files and directories.
//!
//! A change to a directory is seen at once, and is durable once that directory is synced. Syncing a
//! file does not make its name durable. A crash keeps the other changes up to some point in their
//! order, as a journalling file system does, and a rename is never kept by halves.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::mem;
use std::path::{Component, Path};

use super::contents::Contents;
use super::random::Random;
use super::settings::Settings;

/// Numbers are never reused.
pub(crate) type Inode = u64;
const ROOT: Inode = 0;

/// Linux's limits, in bytes.
const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 4095;

pub(crate) struct Disk {
    pub(crate) capacity: u64,
    pub(crate) error_rate: f64,
    /// The space that the files take.
    pub(crate) used: u64,
    nodes: BTreeMap<Inode, Node>,
    nodes_made: Inode,
    /// The node of each file that the process has open.
    open_files: Vec<Inode>,
    /// The changes to directories that are not durable, oldest first.
    journal: Vec<Vec<Edit>>,
}

pub(crate) struct Node {
    pub(crate) kind: Kind,
    pub(crate) modified: u64,
    /// Open files, and entries both visible and durable, and edits in the journal, that name it.
    references: usize,
    /// Those of them that a program can see. Without any, it takes no space.
    users: usize,
}

pub(crate) enum Kind {
    File(Contents),
    Directory { visible: Entries, durable: Entries },
}

type Entries = BTreeMap<OsString, Inode>;

/// Sets or removes one entry of a directory.
struct Edit {
    directory: Inode,
    name: OsString,
    target: Option<Inode>,
}

/// Where a path leads. The root has no name, and neither has a path that ends in `.` or `..`.
pub(crate) struct Place<'a> {
    /// The directories from the root down to the one that has the entry.
    parents: Vec<Inode>,
    name: Option<&'a OsStr>,
    pub(crate) inode: Option<Inode>,
    /// The path ends in a separator, so it can name only a directory.
    pub(crate) has_separator: bool,
    is_file: bool,
}

impl Kind {
    pub(crate) fn directory() -> Self {
        Self::Directory { visible: Entries::new(), durable: Entries::new() }
    }

    fn space(&self) -> u64 {
        if let Self::File(contents) = self { contents.visible.space() } else { 0 }
    }
}

impl Place<'_> {
    pub(crate) fn existing(&self) -> io::Result<Inode> {
        if self.is_file && self.has_separator {
            return Err(ErrorKind::NotADirectory.into());
        }
        self.inode.ok_or_else(|| io::Error::new(ErrorKind::NotFound, "no such file or directory"))
    }

    fn edit(&self, target: Option<Inode>) -> io::Result<Edit> {
        let (directory, name) =
            self.parents.last().zip(self.name).ok_or(ErrorKind::ResourceBusy)?;
        Ok(Edit { directory: *directory, name: name.to_owned(), target })
    }
}

fn is_separator(byte: &u8) -> bool {
    std::path::is_separator(char::from(*byte))
}

/// `std` checks all of a call's paths for this before the system looks for any of them.
fn refuse_zero_byte(path: &Path) -> io::Result<()> {
    match path.as_os_str().as_encoded_bytes().contains(&0) {
        true => Err(io::Error::new(ErrorKind::InvalidInput, "the path has a zero byte")),
        false => Ok(()),
    }
}

/// The last component as it was written. `Path` skips a dot there.
fn last_name(path: &Path) -> &[u8] {
    let mut names = path.as_os_str().as_encoded_bytes().split(is_separator);
    names.rfind(|name| !name.is_empty()).unwrap_or_default()
}

impl Disk {
    pub(crate) fn new(settings: &Settings) -> Self {
        let root = Node { kind: Kind::directory(), modified: 0, references: 1, users: 1 };
        Self {
            capacity: settings.disk_capacity,
            error_rate: settings.disk_error_rate,
            used: 0,
            nodes: [(ROOT, root)].into(),
            nodes_made: 0,
            open_files: Vec::new(),
            journal: Vec::new(),
        }
    }

    pub(crate) fn node(&mut self, inode: Inode) -> &mut Node {
        self.nodes.get_mut(&inode).expect("a node stays while anything names it")
    }

    pub(crate) fn entries(&self, inode: Inode) -> io::Result<&Entries> {
        match &self.nodes[&inode].kind {
            Kind::Directory { visible, .. } => Ok(visible),
            Kind::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    /// The working directory is the root.
    pub(crate) fn find<'a>(&self, path: &'a Path) -> io::Result<Place<'a>> {
        let text = path.as_os_str().as_encoded_bytes();
        refuse_zero_byte(path)?;
        if text.len() > LONGEST_PATH {
            return Err(io::Error::new(ErrorKind::InvalidFilename, "the path is too long"));
        }
        let inode = (!text.is_empty()).then_some(ROOT);
        let mut place =
            Place { parents: Vec::new(), name: None, inode, has_separator: false, is_file: false };
        place.existing()?;
        for component in path.components() {
            match component {
                Component::Normal(name) => {
                    let directory = place.existing()?;
                    place.inode = self.entries(directory)?.get(name).copied();
                    if name.len() > LONGEST_NAME {
                        return Err(io::Error::new(
                            ErrorKind::InvalidFilename,
                            "a name is too long",
                        ));
                    }
                    place.parents.push(directory);
                    place.name = Some(name);
                }
                Component::ParentDir => {
                    self.entries(place.existing()?)?;
                    place.inode = place.parents.pop().or(Some(ROOT));
                }
                Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
            }
        }
        if let b"." | b".." = last_name(path) {
            self.entries(place.existing()?)?;
            place.name = None;
        }
        place.has_separator = text.last().is_some_and(is_separator);
        place.is_file = place.inode.is_some_and(|inode| self.entries(inode).is_err());
        Ok(place)
    }

    pub(crate) fn create(&mut self, place: &Place<'_>, kind: Kind, now: u64) -> io::Result<Inode> {
        if place.inode.is_some() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.nodes_made += 1;
        self.nodes.insert(self.nodes_made, Node { kind, modified: now, references: 0, users: 0 });
        self.commit(vec![place.edit(Some(self.nodes_made))?], now);
        Ok(self.nodes_made)
    }

    pub(crate) fn remove(&mut self, path: &Path, is_directory: bool, now: u64) -> io::Result<()> {
        let place = self.find(path)?;
        if is_directory && last_name(path) == b"." {
            return Err(io::Error::new(ErrorKind::InvalidInput, "the path ends in a dot"));
        }
        self.check_removable(place.existing()?, is_directory)?;
        self.commit(vec![place.edit(None)?], now);
        Ok(())
    }

    fn check_removable(&self, inode: Inode, as_directory: bool) -> io::Result<()> {
        match (self.entries(inode), as_directory) {
            (Ok(_), false) => Err(ErrorKind::IsADirectory.into()),
            (Ok(entries), true) if !entries.is_empty() => Err(ErrorKind::DirectoryNotEmpty.into()),
            (Err(error), true) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) fn rename(&mut self, from: &Path, to: &Path, now: u64) -> io::Result<()> {
        refuse_zero_byte(to)?;
        let (from, to) = (self.find(from)?, self.find(to)?);
        let inode = from.existing()?;
        if from.name.is_none() || to.name.is_none() {
            return Err(ErrorKind::ResourceBusy.into());
        } else if from.is_file && to.has_separator {
            return Err(ErrorKind::NotADirectory.into());
        } else if to.inode.is_some_and(|replaced| from.parents.contains(&replaced)) {
            return Err(ErrorKind::DirectoryNotEmpty.into());
        } else if to.parents.contains(&inode) {
            let cause = "a directory cannot be moved into itself";
            return Err(io::Error::new(ErrorKind::InvalidInput, cause));
        } else if to.inode != Some(inode) {
            to.inode.map_or(Ok(()), |replaced| self.check_removable(replaced, !from.is_file))?;
            self.commit(vec![to.edit(Some(inode))?, from.edit(None)?], now);
        }
        Ok(())
    }

    fn commit(&mut self, edits: Vec<Edit>, now: u64) {
        for edit in &edits {
            // The journal's own references.
            [edit.directory]
                .iter()
                .chain(&edit.target)
                .for_each(|&it| self.node(it).references += 1);
            if let Some(target) = edit.target {
                self.add_user(target);
            }
            self.node(edit.directory).modified = now;
            if let Some(replaced) = self.apply(edit, false) {
                self.remove_user(replaced);
            }
        }
        self.journal.push(edits);
    }

    /// Gives what the entry named before.
    fn apply(&mut self, edit: &Edit, is_durable: bool) -> Option<Inode> {
        let Kind::Directory { visible, durable } = &mut self.node(edit.directory).kind else {
            unreachable!("only directories are edited")
        };
        let entries = if is_durable { durable } else { visible };
        match edit.target {
            Some(target) => entries.insert(edit.name.clone(), target),
            None => entries.remove(&edit.name),
        }
    }

    fn make_durable(&mut self, edits: Vec<Edit>) {
        for edit in edits {
            // The entry takes over the journal's reference to the target.
            let replaced = self.apply(&edit, true);
            replaced.into_iter().chain([edit.directory]).for_each(|inode| self.forget(inode));
        }
    }

    /// Makes a directory's changes durable. A rename between two directories takes the earlier
    /// changes of the other one along, since it may depend on them.
    pub(crate) fn sync_directory(&mut self, inode: Inode) {
        let (mut wanted, mut chosen) = (BTreeSet::from([inode]), Vec::new());
        for edits in mem::take(&mut self.journal).into_iter().rev() {
            if edits.iter().any(|edit| wanted.contains(&edit.directory)) {
                wanted.extend(edits.iter().map(|edit| edit.directory));
                chosen.push(edits);
            } else {
                self.journal.push(edits);
            }
        }
        self.journal.reverse();
        chosen.into_iter().rev().for_each(|edits| self.make_durable(edits));
    }

    /// Counts an open file.
    pub(crate) fn acquire(&mut self, inode: Inode) {
        self.open_files.push(inode);
        self.add_user(inode);
    }

    pub(crate) fn release(&mut self, inode: Inode) {
        let place = self.open_files.iter().rposition(|&open| open == inode);
        self.open_files.swap_remove(place.expect("the file is open"));
        self.remove_user(inode);
    }

    pub(crate) fn close_files(&mut self) {
        for inode in mem::take(&mut self.open_files) {
            self.remove_user(inode);
        }
    }

    fn add_user(&mut self, inode: Inode) {
        let node = self.node(inode);
        node.references += 1;
        node.users += 1;
    }

    fn remove_user(&mut self, inode: Inode) {
        let node = self.node(inode);
        node.users -= 1;
        if node.users == 0 {
            self.used -= node.kind.space();
        }
        self.forget(inode);
    }

    fn forget(&mut self, inode: Inode) {
        self.node(inode).references -= 1;
        if self.node(inode).references == 0
            && let Some(Node { kind: Kind::Directory { durable, .. }, .. }) =
                self.nodes.remove(&inode)
        {
            durable.into_values().for_each(|child| self.forget(child));
        }
    }

    /// Leaves what is durable, and a part of the rest that the seed chooses.
    pub(crate) fn crash(&mut self, random: &mut Random) {
        let kept = random.below(self.journal.len() as u64 + 1) as usize;
        mem::take(&mut self.journal).into_iter().take(kept).for_each(|it| self.make_durable(it));
        let (mut old, mut unvisited) = (mem::take(&mut self.nodes), vec![ROOT]);
        self.used = 0;
        self.open_files.clear();
        while let Some(inode) = unvisited.pop() {
            let mut node = old.remove(&inode).expect("a node has one durable name");
            match &mut node.kind {
                Kind::File(contents) => contents.crash(random),
                Kind::Directory { visible, durable } => {
                    *visible = durable.clone();
                    unvisited.extend(durable.values());
                }
            }
            self.used += node.kind.space();
            self.nodes.insert(inode, Node { references: 2, users: 1, ..node });
        }
    }
}

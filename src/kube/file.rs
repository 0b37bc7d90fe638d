//! `--objects FILE`: the same objects from kubectl's JSON, read a slice each turn.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::Deserialize;

use super::name_check::warn_of_unknown_name;
use super::store::{AnyStore, Shared, SyncState};
use crate::objects::json::{nullable, parse};
use crate::objects::splitter::{Piece, Splitter};
use crate::sys::{Task, file};
use crate::text;
use crate::verdict::{Code, Failure};

const LOOK_PAUSE: Duration = Duration::from_millis(250);
const SLICE: u64 = 64 * 1024;
/// The kinds that some job reads.
const KINDS: [&str; 6] = [
    "Node",
    "Pod",
    "Service",
    "EndpointSlice",
    "CSINode",
    "ResourceSlice",
];

pub struct ObjectsFile {
    path: PathBuf,
    stores: Vec<Shared<AnyStore>>,
    pub task: Task,
    /// Of the file that was last read, well or not.
    stamp: Option<Stamp>,
    reading: Option<Reading>,
    /// Our node's name, until it has been found wrong.
    node: Option<String>,
}

/// Inode, size and the time of the last change.
type Stamp = (u64, u64, i64, i64);

struct Reading {
    /// Gives UTF-8, also from the UTF-16 that PowerShell saves.
    file: DecodeReaderBytes<File, Vec<u8>>,
    splitter: Splitter,
    /// Where the next byte is, from 1.
    position: (usize, usize),
    documents: usize,
    /// Whether our node is among the Nodes; `None` while there are none.
    has_our_node: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Identity {
    kind: String,
    #[serde(deserialize_with = "nullable")]
    metadata: Name,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    name: String,
}

#[derive(Deserialize)]
struct ListShell {
    /// It must be there, though it may be null.
    #[serde(rename = "items", deserialize_with = "Option::deserialize")]
    _items: Option<[(); 0]>,
}

impl ObjectsFile {
    pub fn new(
        path: PathBuf,
        stores: Vec<Shared<AnyStore>>,
        node: Option<String>,
        task: Task,
    ) -> Self {
        task.wake();
        Self {
            path,
            stores,
            task,
            stamp: None,
            reading: None,
            node,
        }
    }

    pub fn advance(&mut self, now: Instant) {
        match self.read_slice() {
            Ok(()) if self.reading.is_some() => return self.task.yield_turn(),
            Ok(()) => {}
            Err(cause) => {
                self.reading = None;
                let failure = Failure::new(Code::BadFile, cause).during(&self.path.display());
                self.set_sync_state(&SyncState::Failed(failure));
            }
        }
        self.task.wake_at(Some(now + LOOK_PAUSE));
    }

    fn set_sync_state(&self, sync_state: &SyncState) {
        for store in &self.stores {
            store.borrow_mut().sync_state = sync_state.clone();
        }
    }

    fn read_slice(&mut self) -> Result<(), String> {
        let reading = match &mut self.reading {
            Some(reading) => reading,
            None => {
                let known = self.stamp.take();
                let file = fs::metadata(&self.path).map_err(text::os_error)?;
                let stamp = Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
                if stamp == known {
                    self.stamp = stamp;
                    return Ok(());
                }
                let file = file::open_regular(&self.path).map_err(text::os_error)?;
                self.stamp = stamp;
                self.stores
                    .iter()
                    .for_each(|store| store.borrow_mut().begin_list());
                self.reading.insert(Reading {
                    file: DecodeReaderBytesBuilder::new()
                        .utf8_passthru(true)
                        .strip_bom(true)
                        .build(file),
                    splitter: Splitter::default(),
                    position: (1, 1),
                    documents: 0,
                    has_our_node: None,
                })
            }
        };
        let mut bytes = Vec::with_capacity(SLICE as usize);
        (&mut reading.file)
            .take(SLICE)
            .read_to_end(&mut bytes)
            .map_err(text::os_error)?;
        let is_done = reading
            .handle(&bytes, self.node.as_deref(), &self.stores)
            .map_err(|cause| {
                format!(
                    "line {}, column {}: {}",
                    reading.position.0,
                    reading.position.1,
                    text::excerpt(&cause)
                )
            })?;
        if is_done {
            self.stores
                .iter()
                .for_each(|store| store.borrow_mut().commit_list());
            let node = self.node.take_if(|_| reading.has_our_node == Some(false));
            node.inspect(|node| warn_of_unknown_name(node));
            self.reading = None;
            self.set_sync_state(&SyncState::Current);
        }
        Ok(())
    }
}

impl Reading {
    /// Empty `bytes` mean the end of the file. Says whether it is all read.
    fn handle(
        &mut self,
        bytes: &[u8],
        node: Option<&str>,
        stores: &[Shared<AnyStore>],
    ) -> Result<bool, String> {
        if bytes.is_empty() {
            let is_whole = self.documents > 0 && self.splitter.is_at_rest();
            return if is_whole {
                Ok(true)
            } else {
                Err("the JSON ends early".into())
            };
        }

        // Cut where objects and lines can end, so that an error has its position.
        for stretch in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'}')) {
            let pieces = self.splitter.push(stretch)?;
            self.position.1 += stretch.len() - 1;
            for piece in pieces {
                self.documents += usize::from(matches!(piece, Piece::Document(_)));
                self.stage(&piece, node, stores)
                    .map_err(|cause| format!("in the object that ends here: {cause}"))?;
            }
            let (line, column) = self.position;
            self.position = if stretch.ends_with(b"\n") {
                (line + 1, 1)
            } else {
                (line, column + 1)
            };
        }
        Ok(false)
    }

    /// A document is a list's shell, or the one object that `kubectl get KIND NAME` prints.
    fn stage(
        &mut self,
        piece: &Piece,
        node: Option<&str>,
        stores: &[Shared<AnyStore>],
    ) -> Result<(), String> {
        if is_list_shell(piece) {
            return Ok(());
        }
        let (Piece::Item(json) | Piece::Document(json)) = piece;
        let Identity { kind, metadata } = parse(json)?;
        if kind.is_empty() {
            return Err("it has no kind; use kubectl get ... -o json".into());
        }
        // Such as the Status that a refused request leaves. It must not pass for an empty cluster.
        if matches!(piece, Piece::Document(_)) && !KINDS.contains(&kind.as_str()) {
            return Err(
                "it is no list, Node, Pod, Service, EndpointSlice, CSINode or ResourceSlice".into(),
            );
        }
        if kind == "Node" {
            *self.has_our_node.get_or_insert(false) |= node == Some(&metadata.name);
        }
        let mut of_kind = stores
            .iter()
            .filter(|store| store.borrow().kind.name == kind);
        of_kind.try_for_each(|store| store.borrow_mut().stage(json))
    }
}

fn is_list_shell(piece: &Piece) -> bool {
    matches!(piece, Piece::Document(json) if parse::<ListShell>(json).is_ok())
}

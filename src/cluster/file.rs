//! `--objects FILE`: the same objects from kubectl's JSON, read a slice each turn.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::node::warn_of_unknown_name;
use super::objects::{Kind, Raw};
use super::store::{Store, SyncState};
use crate::objects::json::{ObjectText, parse};
use crate::objects::splitter::{Piece, Splitter};
use crate::sys::{Task, file};
use crate::text;
use crate::verdict::{Code, Failure};

const LOOK_PAUSE: Duration = Duration::from_millis(250);
const SLICE: u64 = 64 * 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct ObjectsFile {
    path: PathBuf,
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
    file: File,
    splitter: Splitter,
    /// Where the next byte is, from 1.
    position: (usize, usize),
    documents: usize,
    /// Whether our node is among the Nodes; `None` while there are none.
    has_our_node: Option<bool>,
}

#[derive(Deserialize)]
struct OnlyKind {
    kind: String,
}

#[derive(Deserialize)]
struct ListShell {
    /// It must be there, though it may be null.
    #[serde(rename = "items", deserialize_with = "Option::deserialize")]
    _items: Option<[(); 0]>,
}

impl ObjectsFile {
    pub fn new(path: PathBuf, node: Option<String>, task: Task) -> Self {
        task.wake();
        Self {
            path,
            task,
            stamp: None,
            reading: None,
            node,
        }
    }

    pub fn advance(&mut self, stores: &mut [Store], now: Instant) {
        match self.read_slice(stores) {
            Ok(()) if self.reading.is_some() => return self.task.yield_turn(),
            Ok(()) => {}
            Err(cause) => {
                self.reading = None;
                let failure = Failure::new(Code::BadFile, cause).during(&self.path.display());
                for store in stores {
                    store.sync_state = SyncState::Failed(failure.clone());
                }
            }
        }
        self.task.wake_at(Some(now + LOOK_PAUSE));
    }

    fn read_slice(&mut self, stores: &mut [Store]) -> Result<(), String> {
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
                stores.iter_mut().for_each(Store::begin_list);
                self.reading.insert(Reading {
                    file,
                    splitter: Splitter::default(),
                    position: (1, 1),
                    documents: 0,
                    has_our_node: None,
                })
            }
        };
        let mut bytes = Vec::with_capacity(SLICE as usize);
        (&reading.file)
            .take(SLICE)
            .read_to_end(&mut bytes)
            .map_err(text::os_error)?;
        let is_done = reading
            .handle(&bytes, self.node.as_deref(), stores)
            .map_err(|cause| {
                format!(
                    "line {}, column {}: {}",
                    reading.position.0,
                    reading.position.1,
                    text::excerpt(&cause)
                )
            })?;
        if is_done {
            for store in stores {
                store.commit_list();
                store.sync_state = SyncState::Current;
            }
            let node = self.node.take_if(|_| reading.has_our_node == Some(false));
            node.inspect(|node| warn_of_unknown_name(node));
            self.reading = None;
        }
        Ok(())
    }
}

impl Reading {
    /// No bytes are the end of the file. Says whether it is all read.
    fn handle(
        &mut self,
        mut bytes: &[u8],
        node: Option<&str>,
        stores: &mut [Store],
    ) -> Result<bool, String> {
        if bytes.is_empty() {
            let is_whole = self.documents > 0 && self.splitter.is_at_rest();
            return if is_whole {
                Ok(true)
            } else {
                Err("the JSON ends early".into())
            };
        }
        if self.position == (1, 1) {
            if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = bytes {
                return Err("this is UTF-16; save it as UTF-8".into());
            }
            bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        }
        // Cut where objects and lines can end, so that an error has its position.
        for stretch in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'}')) {
            let pieces = self.splitter.push(stretch)?;
            self.position.1 += stretch.len() - 1;
            for piece in pieces {
                self.documents += usize::from(matches!(piece, Piece::Document(_)));
                let raw = read(&piece)
                    .map_err(|cause| format!("in the object that ends here: {cause}"))?;
                let (Piece::Item(json) | Piece::Document(json)) = &piece;
                raw.inspect(|raw| self.stage(raw, json, node, stores));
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

    fn stage(&mut self, raw: &Raw, json: &[u8], node: Option<&str>, stores: &mut [Store]) {
        let kind = Kind::named(&raw.kind);
        if kind == Some(Kind::Node) {
            *self.has_our_node.get_or_insert(false) |= node == Some(&raw.metadata.name);
        }
        stores
            .iter_mut()
            .filter(|store| Some(store.query.kind.base()) == kind)
            .for_each(|store| store.stage(raw, ObjectText::Bare(json)));
    }
}

/// A document is a list's shell, or the one object that `kubectl get KIND NAME` prints.
fn read(piece: &Piece) -> Result<Option<Raw>, String> {
    let (Piece::Item(json) | Piece::Document(json)) = piece;
    let is_foreign = || parse::<OnlyKind>(json).is_ok_and(|only| Kind::named(&only.kind).is_none());
    match parse::<Raw>(json) {
        _ if is_list_shell(piece) => Ok(None),
        // Such as the Status that a refused request leaves. It must not pass for an empty cluster.
        _ if matches!(piece, Piece::Document(_)) && is_foreign() => {
            Err("it is no list, Node, Pod, Service, EndpointSlice, CSINode or ResourceSlice".into())
        }
        Ok(raw) if raw.kind.is_empty() => Err("it has no kind; use kubectl get ... -o json".into()),
        // Other kinds may use the same field names in other ways.
        Err(_) if is_foreign() => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn is_list_shell(piece: &Piece) -> bool {
    matches!(piece, Piece::Document(json) if parse::<ListShell>(json).is_ok())
}

//! Reads large files a slice at a time, so that the loop is never held up.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::task::{Poll, ready};
use std::time::Instant;

use super::files::unreadable;
use crate::check::status_file::Search;
use crate::engine::need::{
    Connections, Fetch, FetchEvent, FetchEvents, Fetched, Need, StatusEntry, TypedNeed,
};
use crate::sys::socket_table::{ROW_LIMIT, SocketTable};
use crate::sys::{Task, Token, file};
use crate::verdict::{Code, Failure};

/// The kernel gives its table a page at a time. This many take about a millisecond.
const PAGES_PER_SLICE: usize = 12;

pub struct Readings {
    task: Task,
    /// The oldest first.
    jobs: Vec<(Fetch, Progress)>,
}

enum Progress {
    NotBegun,
    StatusFile(Box<Search>),
    SocketTable(File, SocketTable),
}

impl Readings {
    pub fn new(task: Task) -> Self {
        Self {
            task,
            jobs: Vec::new(),
        }
    }

    pub fn add(&mut self, fetch: Fetch) {
        self.jobs.push((fetch, Progress::NotBegun));
        self.task.wake();
    }

    pub fn retain(&mut self, is_wanted: &dyn Fn(&Fetch) -> bool) {
        self.jobs.retain(|(fetch, _)| is_wanted(fetch));
    }

    /// Only one job at a time reads each file, which bounds memory. The newest job goes next, since
    /// its fact also serves the runs that wait for the older ones.
    pub fn advance(&mut self, token: Token, events: &mut FetchEvents, now: Instant) -> bool {
        if token != self.task.token() {
            return false;
        }
        let mut ended = Vec::new();
        for index in (0..self.jobs.len()).rev() {
            let path = self.jobs.get(index).map(|(fetch, _)| path_of(fetch));
            let turn = self.jobs.iter().position(|(fetch, progress)| {
                !matches!(progress, Progress::NotBegun) && Some(path_of(fetch)) == path
            });
            if let Some((fetch, progress)) = self.jobs.get_mut(index)
                && turn.is_none_or(|turn| turn == index)
                && let Poll::Ready(fetched) = progress.advance(&fetch.need, now)
            {
                events.push((fetch.clone(), FetchEvent::Ended(fetched)));
                ended.push(fetch.id);
            }
        }
        self.retain(&|fetch| !ended.contains(&fetch.id));
        if !self.jobs.is_empty() {
            self.task.yield_turn();
        }
        true
    }
}

fn path_of(fetch: &Fetch) -> &Path {
    match &*fetch.need {
        Need::StatusEntry(StatusEntry(path, ..)) | Need::Connections(Connections(path, _)) => path,
        _ => Path::new(""),
    }
}

impl Progress {
    fn advance(&mut self, need: &Need, now: Instant) -> Poll<Fetched> {
        match (&mut *self, need) {
            (Self::NotBegun, Need::StatusEntry(StatusEntry(path, _, node))) => {
                let bytes = file::read_small(path).map_err(|error| unreadable(path, error))?;
                *self = Self::StatusFile(Search::new(bytes, node).into());
            }
            (Self::NotBegun, Need::Connections(Connections(path, _))) => {
                let file = file::open_regular(path).map_err(|error| unreadable(path, error))?;
                *self = Self::SocketTable(file, SocketTable::new(now));
            }
            (Self::StatusFile(search), Need::StatusEntry(need)) => {
                let found = ready!(search.advance());
                return Poll::Ready(need.fetched(Ok(found)));
            }
            (Self::SocketTable(file, table), Need::Connections(need)) => {
                return read_table(file, table, &need.0).map(|table| need.fetched(table));
            }
            _ => return Poll::Pending,
        }
        self.advance(need, now)
    }
}

fn read_table(
    file: &mut File,
    table: &mut SocketTable,
    path: &Path,
) -> Poll<Result<SocketTable, Failure>> {
    let mut page = [0; 4096];
    for _ in 0..PAGES_PER_SLICE {
        let count = file
            .read(&mut page)
            .map_err(|error| unreadable(path, error))?;
        table.push(page.get(..count).unwrap_or_default());
        let cause = match (table.has_heading, count) {
            _ if table.rows > ROW_LIMIT => "it has over 200,000 connections",
            (Some(true), 0) => {
                let empty = SocketTable::new(table.read_at);
                return Poll::Ready(Ok(std::mem::replace(table, empty)));
            }
            (Some(false), _) | (None, 0) => "this is not a table of unix sockets",
            _ => continue,
        };
        return Poll::Ready(Err(
            Failure::new(Code::BadFile, cause).during(&path.display())
        ));
    }
    Poll::Pending
}

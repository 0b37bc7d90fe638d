//! Files that take long to go through, a slice in each turn of the loop.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::task::{Poll, ready};
use std::time::Instant;

use super::files::unreadable;
use crate::check::status_file;
use crate::engine::{Engine, Fetch, Outcome};
use crate::model::evidence::{Fact, Need};
use crate::model::reason::{Code, Failure};
use crate::model::socket_table::{ROW_LIMIT, SocketTable};
use crate::sys::{Task, Token, file};

/// The kernel gives its table a page at a time. This many take about a millisecond.
const PAGES_PER_SLICE: usize = 12;

pub struct Readings {
    task: Task,
    /// The oldest first.
    jobs: Vec<(Fetch, Progress)>,
}

enum Progress {
    NotBegun,
    StatusFile(Box<status_file::Search>),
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

    /// A file is read once at a time, which bounds memory. The newest job goes next, as its
    /// outcome also answers those who wait for the older ones.
    pub fn advance(&mut self, token: Token, engine: &mut Engine, now: Instant) -> bool {
        if token != self.task.token() {
            return false;
        }
        let mut ended = Vec::new();
        for place in (0..self.jobs.len()).rev() {
            let path = self.jobs.get(place).map(|(fetch, _)| path_of(fetch));
            let turn = self.jobs.iter().position(|(fetch, progress)| {
                !matches!(progress, Progress::NotBegun) && Some(path_of(fetch)) == path
            });
            if let Some((fetch, progress)) = self.jobs.get_mut(place)
                && turn.is_none_or(|turn| turn == place)
                && let Poll::Ready(outcome) = progress.advance(&fetch.need)
            {
                engine.handle_outcome(now, fetch, outcome);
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
        Need::StatusFile(path, ..) | Need::SocketTable(path) => path,
        _ => Path::new(""),
    }
}

impl Progress {
    fn advance(&mut self, need: &Need) -> Poll<Outcome> {
        match (&mut *self, need) {
            (Self::NotBegun, Need::StatusFile(path, _, node)) => {
                let bytes = file::read_small(path).map_err(|error| unreadable(path, error))?;
                *self = Self::StatusFile(status_file::Search::new(bytes, node).into());
            }
            (Self::NotBegun, Need::SocketTable(path)) => {
                let file = file::open_regular(path).map_err(|error| unreadable(path, error))?;
                *self = Self::SocketTable(file, SocketTable::new());
            }
            (Self::StatusFile(search), Need::StatusFile(path, _, node)) => {
                let found = ready!(search.advance());
                return Poll::Ready(Ok(Fact::Verdict(status_file::judge(path, node, found))));
            }
            (Self::SocketTable(file, table), Need::SocketTable(path)) => {
                return read_table(file, table, path);
            }
            _ => return Poll::Pending,
        }
        self.advance(need)
    }
}

fn read_table(file: &mut File, table: &mut SocketTable, path: &Path) -> Poll<Outcome> {
    let mut page = [0; 4096];
    for _ in 0..PAGES_PER_SLICE {
        let count = file
            .read(&mut page)
            .map_err(|error| unreadable(path, error))?;
        table.push(page.get(..count).unwrap_or_default());
        let cause = match (table.has_heading, count) {
            _ if table.rows > ROW_LIMIT => "it has over 200,000 connections",
            (Some(true), 0) => {
                let table = std::mem::replace(table, SocketTable::new());
                return Poll::Ready(Ok(Fact::SocketTable(table)));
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

//! Evidence by its type.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use prost::Message;

use crate::model::Address;
use crate::model::check::{Evidence, Stop};
use crate::model::evidence::{Call, Fact, FileId, Listing, Need, Page, Reply};
use crate::model::reason::{Code, Failure, Verdict};

/// A call's reply, and the socket file that gave it.
pub struct Answer {
    fact: Rc<Fact>,
    pub file: Option<FileId>,
}

impl dyn Evidence + '_ {
    /// The socket file at `path`, and its age.
    pub fn socket(&mut self, path: &Rc<Path>) -> Result<(FileId, Duration), Stop> {
        self.file(Need::Socket(Rc::clone(path)))
    }

    pub fn file(&mut self, need: Need) -> Result<(FileId, Duration), Stop> {
        match *self.get(need)? {
            Fact::File(file, age) => Ok((file, age)),
            _ => Err(Stop::Waiting),
        }
    }

    pub fn listing(&mut self, directory: &Path) -> Result<Rc<Listing>, Stop> {
        match &*self.get(Need::Listing(directory.into()))? {
            Fact::Listing(listing) => Ok(Rc::clone(listing)),
            _ => Err(Stop::Waiting),
        }
    }

    pub fn verdict(&mut self, need: Need) -> Result<Verdict, Stop> {
        match &*self.get(need)? {
            Fact::Verdict(verdict) => Ok(verdict.clone()),
            _ => Err(Stop::Waiting),
        }
    }

    pub fn kubelet_version(&mut self) -> Result<Option<u32>, Stop> {
        match self.get(Need::KubeletVersion).as_deref() {
            Ok(Fact::KubeletVersion(minor)) => Ok(*minor),
            Err(Stop::Waiting) => Err(Stop::Waiting),
            _ => Ok(None),
        }
    }

    /// On a unix socket it looks at the file first, so a replaced socket gets a call of its own.
    pub fn call(&mut self, call: &Call) -> Result<Answer, Stop> {
        let file = match &call.address {
            Address::Unix(path) => match self.socket(path) {
                Ok((file, _)) => Some(file),
                Err(Stop::Failed(failure)) => return Err(failure.during(call).into()),
                Err(waiting) => return Err(waiting),
            },
            _ => None,
        };
        let fact = self.get(Need::Call(call.clone(), file))?;
        Ok(Answer { fact, file })
    }
}

impl Answer {
    pub fn reply(&self) -> &Reply {
        const NONE: &Reply = &Reply {
            message: Vec::new(),
            bound: None,
            took: Duration::ZERO,
            page: Page {
                status: 0,
                location: String::new(),
                fault: None,
            },
        };
        match &*self.fact {
            Fact::Reply(reply) => reply,
            _ => NONE,
        }
    }

    pub fn decode<M: Message + Default>(&self, call: &Call) -> Result<M, Failure> {
        M::decode(self.reply().message.as_slice()).map_err(|_| {
            Failure::new(Code::Protocol, "the reply is not the expected message").during(call)
        })
    }
}

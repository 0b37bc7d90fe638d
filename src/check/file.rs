//! `file:PATH[,max-age=TIME]`: the file is there and, with `max-age`, was written that recently.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use super::node_config::NodeConfig;
use super::settings::Settings;
use crate::duration;
use crate::engine::check::Check;
use crate::engine::evidence::{Evidence, Stop};
use crate::engine::need::FileAt;
use crate::engine::report::Report;
use crate::verdict::{Code, Failure};

pub fn build(settings: &Settings<'_>, _: &Rc<NodeConfig>) -> Result<Box<dyn Check>, String> {
    let max_age = settings.duration("max-age", Duration::MAX)?;
    if max_age.is_zero() {
        return Err("max-age should be above zero".into());
    }
    let path = settings.target.into();
    Ok(Box::new(File { path, max_age }))
}

struct File {
    path: PathBuf,
    max_age: Duration,
}

impl Check for File {
    fn evaluate(&mut self, evidence: &mut dyn Evidence) -> Result<Report, Stop> {
        let age = evidence.get(FileAt(self.path.clone()))?.age;
        if age <= self.max_age {
            return Ok(Report::SERVING);
        }
        let text = format!(
            "{}: its last write and the clock are {} apart, which is over max-age",
            self.path.display(),
            duration::rounded(age)
        );
        Err(Failure::new(Code::NotReady, text).into())
    }
}

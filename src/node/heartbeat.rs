//! The metric that says when the condition was last written.

use std::rc::Rc;
use std::time::{Instant, SystemTime};

use super::condition_writer::ConditionWriter;
use crate::duration::seconds;
use crate::engine::Engine;
use crate::kube::Shared;
use crate::server::page::{Page, PageSource};
use crate::text::label;
use crate::unix_time::since_epoch;

impl PageSource for Shared<ConditionWriter> {
    fn open(&self, path: &str) -> Option<Box<dyn Page>> {
        (path == "/metrics").then(|| Box::new(Rc::clone(self)) as Box<dyn Page>)
    }
}

impl Page for Shared<ConditionWriter> {
    fn write_next(
        &mut self,
        text: &mut String,
        _: &Engine,
        now: Instant,
        date: SystemTime,
    ) -> bool {
        let writer = self.borrow();
        let name = "plugprobe_condition_heartbeat_timestamp_seconds";
        let help = "When the Node condition was last written, or else when this process started.";
        let written = since_epoch(date - (now - writer.last_write));
        let (r#type, time) = (label(&writer.rules.r#type), seconds(written));
        *text +=
            &format!("# HELP {name} {help}\n# TYPE {name} gauge\n{name}{{type={type}}} {time}\n");
        false
    }
}

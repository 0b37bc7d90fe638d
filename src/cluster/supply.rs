//! A check whose verdict is kept up to date by someone else: the cluster's watches.

use std::cell::RefCell;
use std::rc::Rc;

use crate::check::{Call, Check, Input, Named, Step};
use crate::model::reason::{Code, Failure, Verdict};

/// Holds `None` while the verdict is not known. Nudge the check's runner after a change.
#[derive(Clone, Default)]
pub struct Supply(Rc<RefCell<Option<Verdict>>>);

impl Supply {
    pub fn set(&self, verdict: Option<Verdict>) {
        self.0.replace(verdict);
    }

    pub fn check(&self, name: &str) -> Named {
        Named {
            name: name.into(),
            check: Box::new(self.clone()),
        }
    }
}

impl Check for Supply {
    fn step(&mut self, _: Input<'_>) -> Step {
        self.0.borrow().clone().map_or(Step::WAIT, Step::Done)
    }

    fn overdue(&self, _: &dyn Fn(&Call) -> Option<Failure>) -> Option<Failure> {
        Some(Failure::new(
            Code::Timeout,
            "the list of pods has not come in time",
        ))
    }
}

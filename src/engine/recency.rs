//! Whether the checks' passes are recent enough to open a gate or lift a taint.

use std::time::Instant;

use super::machine::Engine;
use super::slot::Slot;
use super::timing::RECENT;

impl Engine {
    /// If every check has passed `successes` times in a row, and recently, gives the time up to
    /// which that may be acted on.
    ///
    /// If all have passed but some passes are old, it has the checks run again. Call it again after
    /// each [`Self::poll`].
    pub fn confirm_passes(&mut self, successes: u32, now: Instant) -> Option<Instant> {
        let mut until = now + RECENT;
        for record in self.records() {
            let run = record
                .latest
                .as_ref()
                .filter(|_| record.passes >= successes)?;
            until = until.min(run.last_heard + RECENT);
        }
        if now < until {
            return Some(until);
        }
        if self.confirming_until.is_none() {
            self.plan_runs_to_end_together(now);
        }
        None
    }

    /// Two slow checks might never pass within the same half second by chance. So the slowest
    /// starts now, and each other check starts as much later as it is quicker.
    fn plan_runs_to_end_together(&mut self, now: Instant) {
        let longest = self.slots.iter().map(Slot::last_duration).max();
        let end = now + longest.unwrap_or_default();
        for slot in &mut self.slots {
            slot.planned_run = Some(end - slot.last_duration());
        }
        self.confirming_until = Some(end + RECENT);
    }
}

//! Says why a taint stays: in the log for each new reason, and in one Event if it goes on.

use std::time::{Duration, Instant};

/// A new node's plugins have usually started by then.
const EVENT_AFTER: Duration = Duration::from_secs(180);

#[derive(Default)]
pub struct Stay {
    /// The signature of the last note that was logged.
    logged: Option<String>,
    /// `None` while there is no taint, and once the Event has been given.
    pub event_due: Option<Instant>,
}

impl Stay {
    /// `note` is `None` unless something keeps the taint there. It comes with a signature, which is the
    /// same for notes that differ only in their words. Says whether the Event is due now.
    pub fn observe(
        &mut self,
        is_tainted: bool,
        note: Option<&(String, String)>,
        now: Instant,
    ) -> bool {
        if !is_tainted {
            *self = Self::default();
        }
        let Some((note, signature)) = note else {
            self.event_due = self
                .event_due
                .map(|due| due.max(now + Duration::from_secs(1)));
            return false;
        };
        if self.logged.is_none() {
            self.event_due = Some(now + EVENT_AFTER);
        }
        if self.logged.as_ref() != Some(signature) {
            log::info!("{note}");
            self.logged = Some(signature.clone());
        }
        self.event_due.take_if(|due| *due <= now).is_some()
    }
}

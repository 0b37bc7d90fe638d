//! Which machines are due, now and later.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Wake, Waker};
use std::time::{Duration, Instant};

/// Names a task. Never reused, so a late wake-up finds no owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(u64);

/// One state machine's handle on the loop.
pub struct Task {
    token: Token,
    waker: Waker,
    queue: SharedRunQueue,
}

impl Task {
    pub(super) fn new(queue: &SharedRunQueue) -> Self {
        let token = {
            let mut queue = queue.lock();
            queue.tokens_issued += 1;
            Token(queue.tokens_issued)
        };
        let queue = queue.clone();
        let waker = Arc::new(Enqueue {
            token,
            queue: queue.clone(),
        })
        .into();
        Self {
            token,
            waker,
            queue,
        }
    }

    pub fn token(&self) -> Token {
        self.token
    }

    pub fn waker(&self) -> &Waker {
        &self.waker
    }

    pub fn context(&self) -> Context<'_> {
        Context::from_waker(&self.waker)
    }

    /// Runs the task again in this turn.
    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }

    /// Runs the task again once everyone else has had a turn.
    pub fn yield_turn(&self) {
        let yielded = &mut self.queue.lock().yielded;
        if !yielded.contains(&self.token) {
            yielded.push(self.token);
        }
    }

    /// Whether the task woke itself. The caller then does that work at once, before it flushes.
    pub fn take_wake(&self) -> bool {
        let ready = &mut self.queue.lock().ready;
        let index = ready.iter().rposition(|token| *token == self.token);
        index.and_then(|index| ready.remove(index)).is_some()
    }

    /// Replaces the task's one timer.
    pub fn wake_at(&self, deadline: Option<Instant>) {
        let timers = &mut self.queue.lock().timers;
        timers.retain(|(token, _)| *token != self.token);
        timers.extend(deadline.map(|deadline| (self.token, deadline)));
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.wake_at(None);
    }
}

/// h2 wakes while it holds its own lock, so waking must do nothing but enqueue.
struct Enqueue {
    token: Token,
    queue: SharedRunQueue,
}

impl Wake for Enqueue {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.queue.lock().enqueue(self.token);
    }
}

/// There is one thread, but a `Waker` has to be `Sync`.
#[derive(Clone, Default)]
pub(super) struct SharedRunQueue(Arc<Mutex<RunQueue>>);

impl SharedRunQueue {
    pub fn pop_ready(&self) -> Option<Token> {
        self.lock().ready.pop_front()
    }

    /// How long the loop may sleep; `None` is for ever.
    pub fn time_to_next(&self, now: Instant) -> Option<Duration> {
        let queue = self.lock();
        if !queue.ready.is_empty() || !queue.yielded.is_empty() {
            return Some(Duration::ZERO);
        }
        let next = queue.timers.iter().map(|(_, deadline)| *deadline).min()?;
        Some(next.saturating_duration_since(now))
    }

    pub fn start_turn(&self, now: Instant) {
        let mut queue = self.lock();
        let mut due = std::mem::take(&mut queue.yielded);
        queue.timers.retain(|(token, deadline)| {
            due.extend((*deadline <= now).then_some(*token));
            *deadline > now
        });
        due.into_iter().for_each(|token| queue.enqueue(token));
    }

    fn lock(&self) -> MutexGuard<'_, RunQueue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Plain lists: the connection limit keeps them short.
#[derive(Default)]
struct RunQueue {
    ready: VecDeque<Token>,
    yielded: Vec<Token>,
    timers: Vec<(Token, Instant)>,
    tokens_issued: u64,
}

impl RunQueue {
    fn enqueue(&mut self, token: Token) {
        if !self.ready.contains(&token) {
            self.ready.push_back(token);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wakes_merge_and_a_yield_waits_for_the_next_turn() {
        let (queue, now) = (SharedRunQueue::default(), Instant::now());
        let (woken, yielding) = (Task::new(&queue), Task::new(&queue));
        yielding.yield_turn();
        woken.wake();
        woken.wake();
        assert_eq!(queue.pop_ready(), Some(woken.token()));
        assert_eq!(queue.pop_ready(), None);
        assert_eq!(queue.time_to_next(now), Some(Duration::ZERO));
        queue.start_turn(now);
        assert_eq!(queue.pop_ready(), Some(yielding.token()));
    }

    #[test]
    fn a_dropped_task_leaves_no_timer() {
        let (queue, now) = (SharedRunQueue::default(), Instant::now());
        let task = Task::new(&queue);
        task.wake_at(Some(now + Duration::from_secs(5)));
        assert_eq!(queue.time_to_next(now), Some(Duration::from_secs(5)));
        drop(task);
        assert_eq!(queue.time_to_next(now), None);
    }
}

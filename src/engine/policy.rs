//! How each kind of need is fetched. The engine and the fetcher both read this one table.

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub struct Policy {
    /// The fetch fails once the peer has had it for this long. With `None`, it goes on for as long
    /// as a run waits for it.
    pub time_limit: Option<Duration>,
    /// A run joins a fetch that is already in flight, and does not start a second one.
    pub is_shared: bool,
    /// Once sent, the call is not cancelled when no run waits for it any more.
    pub outlives_runs: bool,
    /// For this long after it has arrived, a fact also serves runs that begin later.
    pub reuse_for: Duration,
    /// For this long after it has arrived, a check can recall the fact without a new fetch.
    pub recall_for: Duration,
    /// A run that is stuck fetches it again every so often, to notice a socket that was replaced.
    pub is_rechecked: bool,
    /// The call waits in a queue inside the plugin. So it is sent only once the plugin has accepted
    /// the connection, and a late reply is `busy` and not `timeout`.
    pub queues_in_plugin: bool,
    /// The call goes after all others, on a limited number of connections.
    pub is_low_priority: bool,
}

impl Policy {
    pub const PLAIN: Self = Self {
        time_limit: None,
        is_shared: false,
        outlives_runs: false,
        reuse_for: Duration::ZERO,
        recall_for: Duration::ZERO,
        is_rechecked: false,
        queues_in_plugin: false,
        is_low_priority: false,
    };

    /// Which sockets there are.
    pub const SOCKET_FILES: Self = Self {
        is_rechecked: true,
        ..Self::PLAIN
    };

    /// One version of a file. A reading that has begun is as good as a new one.
    pub const FILE_VERSION: Self = Self {
        is_shared: true,
        ..Self::PLAIN
    };

    /// GetInfo on a socket that may be anyone's. It gets the second that the kubelet allows.
    pub const SEARCH: Self = Self {
        time_limit: Some(SECOND),
        is_low_priority: true,
        ..Self::PLAIN
    };

    /// The first call on a socket that has no check. No run waits for the reply; a later one recalls it.
    pub const BACKGROUND: Self = Self {
        time_limit: Some(Duration::from_secs(10)),
        is_shared: true,
        outlives_runs: true,
        recall_for: Duration::from_secs(600),
        ..Self::SEARCH
    };

    /// Prepare. The plugin cannot drop a queued call, so at most one is outstanding. The time
    /// limit is the kubelet's.
    pub const EXCLUSIVE: Self = Self {
        time_limit: Some(Duration::from_secs(45)),
        is_shared: true,
        outlives_runs: true,
        queues_in_plugin: true,
        ..Self::PLAIN
    };

    /// The deep call. It may wait for a lock for minutes, and its reply serves many runs.
    pub const DEEP: Self = Self {
        time_limit: Some(Duration::from_secs(600)),
        recall_for: Duration::from_secs(3600),
        ..Self::EXCLUSIVE
    };

    /// The pod-resources API, whose rate limit we share with the node's other agents.
    pub const METERED: Self = Self {
        time_limit: Some(SECOND),
        is_shared: true,
        outlives_runs: true,
        reuse_for: SECOND,
        ..Self::PLAIN
    };
}

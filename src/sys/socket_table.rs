//! What matters of `/proc/net/unix`: who is connected to which listener.
//!
//! The accepted end of a connection is a row with its listener's path. Paths are kept as hashes,
//! so that a table costs 12 bytes a row whatever they hold.

use std::collections::BinaryHeap;
use std::hash::Hasher;
use std::time::Instant;

use fnv::FnvHasher;

/// plugprobe gives its own end of a connection this abstract name, followed by the hash of the
/// listener's path. So any plugprobe can tell any other's connections from the kubelet's.
const LABEL: &str = "plugprobe/";
const BUCKETS: usize = 64;
/// Connections and labels that are kept.
pub const ROW_LIMIT: usize = 200_000;
/// A path has at most 108 bytes, so a longer line is no row.
const LINE_LIMIT: usize = 256;

#[derive(Debug)]
pub struct SocketTable {
    /// When the reading began.
    pub read_at: Instant,
    /// Each row is the two halves of a hash, and an inode.
    buckets: Vec<Vec<[u32; 3]>>,
    /// The inode of the kubelet's pod-resources listener, which lives as long as the kubelet.
    pub kubelet: Option<u32>,
    pub rows: usize,
    /// Whether the first line was the kernel's heading; `None` before that line has ended.
    pub has_heading: Option<bool>,
    line: Vec<u8>,
}

impl SocketTable {
    pub fn new(read_at: Instant) -> Self {
        Self {
            read_at,
            buckets: vec![Vec::new(); BUCKETS],
            kubelet: None,
            rows: 0,
            has_heading: None,
            line: Vec::new(),
        }
    }

    /// Takes bytes that may be split anywhere.
    pub fn push(&mut self, bytes: &[u8]) {
        let mut line = std::mem::take(&mut self.line);
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let room = LINE_LIMIT.saturating_sub(line.len());
            line.extend_from_slice(piece.get(..room).unwrap_or(piece));
            if piece.ends_with(b"\n") {
                self.has_heading.get_or_insert(line.starts_with(b"Num "));
                // The kernel prints a path's line breaks as they are, so a line may be no row.
                let _ = self.take_row(&line);
                line.clear();
            }
        }
        self.line = line;
    }

    /// `Num: RefCount Protocol Flags Type St Inode Path`
    fn take_row(&mut self, line: &[u8]) -> Option<()> {
        let mut rest = line.strip_suffix(b"\n")?;
        let mut fields = [rest; 7];
        for field in &mut fields {
            rest = rest.trim_ascii_start();
            let end = rest.iter().position(|byte| *byte == b' ')?;
            (*field, rest) = rest.split_at_checked(end)?;
        }
        let ([slot, references, _, flags, b"0001", state, inode], [_, path @ ..]) = (fields, rest)
        else {
            return None;
        };
        let inode = str::from_utf8(inode).ok()?.parse().ok()?;
        slot.strip_suffix(b":")?;
        if flags == b"00010000" && is_pod_resources(path) {
            self.kubelet = self.kubelet.max(Some(inode));
        }
        // In state 02 the connection is still in the listener's backlog. The other end holds one of
        // three references, so with two it has gone, and the plugin has yet to notice.
        if matches!(state, b"02" | b"03") && references != b"00000002" && self.rows <= ROW_LIMIT {
            let name = match path.strip_prefix(b"@") {
                Some(name) if name.starts_with(LABEL.as_bytes()) => name.get(..LABEL.len() + 16)?,
                _ => path,
            };
            let [high, low] = halves(name);
            let bucket = self.buckets.get_mut(low as usize % BUCKETS)?;
            bucket.push([high, low, inode]);
            self.rows += 1;
        }
        Some(())
    }

    /// The sorted inodes of the connections to the listener that was bound to `path`.
    pub fn connections(&self, path: &[u8]) -> Vec<u32> {
        let before_break = path.split(|byte| *byte == b'\n').next().unwrap_or(path);
        let hash = halves(before_break);
        let bucket = self.buckets.get(hash[1] as usize % BUCKETS);
        let rows = bucket.into_iter().flatten();
        let inodes = rows.filter_map(|&[high, low, inode]| ([high, low] == hash).then_some(inode));
        // A heap takes far less code than the standard library's sort.
        inodes.collect::<BinaryHeap<u32>>().into_sorted_vec()
    }

    /// The inodes of the other ends of those that a plugprobe made.
    pub fn probes(&self, path: &[u8]) -> Vec<u32> {
        self.connections(label(path).as_bytes())
    }
}

/// How the abstract name of our end of a connection to `path` begins.
pub fn label(path: &[u8]) -> String {
    format!("{LABEL}{:016x}", hash(path))
}

/// Every build and release computes it alike.
fn hash(name: &[u8]) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(name);
    hasher.finish()
}

fn halves(name: &[u8]) -> [u32; 2] {
    let hash = hash(name);
    [(hash >> 32) as u32, hash as u32]
}

/// The kubelet binds `ROOT/pod-resources/DIGITS` and renames the file.
fn is_pod_resources(path: &[u8]) -> bool {
    let mut parts = path.rsplit(|byte| *byte == b'/');
    let is_socket = |name: &[u8]| name == b"kubelet.sock" || name.iter().all(u8::is_ascii_digit);
    parts.next().is_some_and(is_socket) && parts.next() == Some(b"pod-resources")
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub const HEADING: &str = "Num       RefCount Protocol Flags    Type St Inode Path\n";

    pub fn listener(inode: u32, path: &str) -> String {
        format!("0000000000000000: 00000002 00000000 00010000 0001 01 {inode:5} {path}\n")
    }

    pub fn connection(inode: u32, path: &str) -> String {
        format!("0000000000000000: 00000003 00000000 00000000 0001 03 {inode:5} {path}\n")
    }

    #[test]
    fn any_split_finds_the_same_connections() {
        let text = [
            HEADING.into(),
            listener(7, "/k/pod-resources/123"),
            listener(8, "/a b.sock"),
            connection(9, "/a b.sock"),
            connection(10, "/a b.sock "),
            connection(11, &format!("@{}/5", label(b"/a b.sock"))),
            connection(12, "/broken\nline"),
            connection(13, &"x".repeat(999)),
            "0000000000000000: 00000003 00000000 00000000 0001 03    14\n".into(),
            connection(123_456, "/a b.sock"),
        ]
        .concat();
        for size in 1..200 {
            let mut table = SocketTable::new(Instant::now());
            text.as_bytes()
                .chunks(size)
                .for_each(|piece| table.push(piece));
            assert_eq!((table.has_heading, table.kubelet), (Some(true), Some(7)));
            assert_eq!(table.connections(b"/a b.sock"), [9, 123_456]);
            assert_eq!(table.probes(b"/a b.sock"), [11]);
            assert_eq!(table.connections(b"/broken\nline"), [12]);
        }
    }

    #[test]
    fn only_a_listener_in_pod_resources_is_the_kubelet() {
        let mut table = SocketTable::new(Instant::now());
        table.push(connection(1, "/k/pod-resources/123").as_bytes());
        table.push(listener(2, "/k/pod-resources/agent.sock").as_bytes());
        table.push(listener(3, "/k/other/123").as_bytes());
        assert_eq!((table.has_heading, table.kubelet), (Some(false), None));
    }
}

//! Follows the frame boundaries in what a client sends. h2 parses the frames, but it does not say
//! when one is half sent, how many it took, or how far its buffers have grown.

use super::authority::AuthorityRewriter;

const PREFACE_LENGTH: usize = 24;
const HEADERS: u8 = 1;
const GOAWAY: u8 = 7;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 4;

/// One byte of a header block can name a whole header, which h2 holds until the block ends.
const BYTES_PER_HEADER: usize = 160;
const DECODED_BLOCK_LIMIT: usize = 96 * 1024;

pub struct Frames {
    header: [u8; 9],
    header_filled: usize,
    /// Of the preface at first, and then of each frame's payload.
    payload_left: usize,
    /// Bytes of a header block that has not ended.
    open_block: Option<usize>,
    has_had_frame: bool,
    pub has_said_goodbye: bool,
    /// Its first frame was empty, as grpc-go's is. A proxy, which passes a user agent on but keeps
    /// its connection, has settings of its own.
    pub has_no_settings: bool,
    largest: usize,
    progress: Progress,
    rewriter: Option<AuthorityRewriter>,
}

#[derive(Default, Debug, PartialEq)]
pub struct Progress {
    pub frames: usize,
    /// Whether there was a moment with nothing half sent.
    pub was_at_rest: bool,
}

impl Frames {
    pub fn new(rewrites_authority: bool) -> Self {
        Self {
            header: [0; 9],
            header_filled: 0,
            payload_left: PREFACE_LENGTH,
            open_block: None,
            has_had_frame: false,
            has_said_goodbye: false,
            has_no_settings: false,
            largest: 0,
            progress: Progress::default(),
            rewriter: rewrites_authority.then(AuthorityRewriter::default),
        }
    }

    pub fn scan(&mut self, mut bytes: &mut [u8]) {
        self.largest = self.largest.max(bytes.len());
        while !bytes.is_empty() {
            let wanted = if self.payload_left > 0 {
                self.payload_left
            } else {
                9 - self.header_filled
            };
            let piece;
            (piece, bytes) = bytes.split_at_mut(wanted.min(bytes.len()));
            match self.payload_left {
                0 => self.scan_header(piece),
                _ => self.scan_payload(piece),
            }
            if self.payload_left == 0 && self.header_filled == 0 && self.has_had_frame {
                self.end_frame();
            }
        }
    }

    fn scan_header(&mut self, piece: &[u8]) {
        self.header
            .iter_mut()
            .skip(self.header_filled)
            .zip(piece)
            .for_each(|(slot, byte)| *slot = *byte);
        self.header_filled = (self.header_filled + piece.len()) % 9;
        if self.header_filled == 0 {
            let [high, middle, low, kind, ..] = self.header;
            self.payload_left = u32::from_be_bytes([0, high, middle, low]) as usize;
            self.has_no_settings |= !self.has_had_frame && self.payload_left == 0;
            self.has_had_frame = true;
            self.has_said_goodbye |= kind == GOAWAY;
            self.progress.frames += 1;
            if kind == HEADERS {
                self.open_block = Some(0);
                self.rewriter = self.rewriter.as_ref().map(|_| AuthorityRewriter::default());
            }
        }
    }

    fn scan_payload(&mut self, piece: &mut [u8]) {
        self.payload_left -= piece.len();
        let [high, middle, low, ..] = self.header;
        self.largest = self
            .largest
            .max(u32::from_be_bytes([0, high, middle, low]).min(16 * 1024) as usize);
        if let Some(length) = &mut self.open_block {
            *length += piece.len();
            self.largest = self.largest.max(*length);
            self.rewriter
                .iter_mut()
                .for_each(|rewriter| rewriter.rewrite(piece));
        }
    }

    fn end_frame(&mut self) {
        if let [_, _, _, HEADERS | CONTINUATION, flags, ..] = self.header
            && flags & END_HEADERS != 0
        {
            self.open_block = None;
        }
        self.progress.was_at_rest |= self.is_at_rest();
    }

    /// The handshake is over, and no frame or header block is half sent.
    pub fn is_at_rest(&self) -> bool {
        self.has_had_frame
            && self.payload_left == 0
            && self.header_filled == 0
            && self.open_block.is_none()
    }

    pub fn take_progress(&mut self) -> Progress {
        std::mem::take(&mut self.progress)
    }

    /// The memory that this input makes h2 hold, beyond a quiet connection's.
    pub fn weight(&self) -> usize {
        let decoded = self.open_block.map_or(0, |length| {
            (length * BYTES_PER_HEADER).min(DECODED_BLOCK_LIMIT)
        });
        self.largest * 3 + decoded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        let length = (payload.len() as u32).to_be_bytes();
        [&length[1..], &[kind, flags, 0, 0, 0, 1], payload].concat()
    }

    fn conversation(authority: &[u8]) -> [Vec<u8>; 4] {
        let literal = [
            b"\x40\x0a:authority",
            &[authority.len() as u8][..],
            authority,
        ]
        .concat();
        [
            [&[0; PREFACE_LENGTH][..], &frame(4, 0, b"")].concat(),
            frame(HEADERS, 0, &literal[..16]),
            frame(CONTINUATION, END_HEADERS, &literal[16..]),
            frame(0, 1, b"\x0a:authority\x01/"),
        ]
    }

    #[test]
    fn an_open_header_block_is_not_at_rest() {
        let mut frames = Frames::new(false);
        let rest = conversation(b"a-long-name").map(|mut piece| {
            frames.scan(&mut piece);
            frames.is_at_rest()
        });
        assert_eq!(rest, [true, false, true, true]);
    }

    #[test]
    fn any_split_rewrites_the_authority_and_nothing_else() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..1000 {
            let (mut frames, mut bytes) =
                (Frames::new(true), conversation(b"tmp%2Fa/b.sock").concat());
            let mut rest = &mut bytes[..];
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at_mut(random.usize(..=rest.len().min(20)));
                frames.scan(piece);
            }
            assert_eq!(bytes, conversation(b"tmp-2Fa-b.sock").concat());
            assert_eq!(
                frames.take_progress(),
                Progress {
                    frames: 4,
                    was_at_rest: true
                }
            );
        }
    }
}

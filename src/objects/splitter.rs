//! Cuts streaming JSON at the edges of its objects, so that a list of any length is parsed an item
//! at a time. It only counts brackets; serde_json judges each piece.

use std::mem;

const OBJECT_LIMIT: usize = 8 * 1024 * 1024;
/// A watch event wraps its object in a few more bytes.
const WRAPPER_ALLOWANCE: usize = 64;
/// The depth of an item's own fields. No piece begins or ends below it.
const DEEP: usize = 3;

#[derive(Debug, PartialEq)]
pub enum Piece {
    /// An element of a top-level object's `items`.
    Item(Vec<u8>),
    /// A top-level object, with its `items` left empty.
    Document(Vec<u8>),
}

#[derive(Default)]
pub struct Splitter {
    document: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
    in_items: bool,
}

impl Splitter {
    pub fn push(&mut self, mut bytes: &[u8]) -> Result<Vec<Piece>, String> {
        let mut pieces = Vec::new();
        while let Some((byte, rest)) = bytes.split_first() {
            pieces.extend(self.take(*byte)?);
            bytes = self.take_run(rest);
            if self.item.len() > OBJECT_LIMIT
                || self.document.len() > OBJECT_LIMIT + WRAPPER_ALLOWANCE
            {
                return Err("an object is over the limit of 8 MiB".into());
            }
        }
        Ok(pieces)
    }

    fn take(&mut self, byte: u8) -> Result<Option<Piece>, String> {
        if self.in_string {
            // A lost quote would otherwise show only far from its line.
            if byte == b'\n' {
                return Err("a string does not end on its line".into());
            }
            self.in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            self.buffer().push(byte);
            return Ok(None);
        }
        match (byte, self.depth, self.in_items) {
            (b' ' | b'\t' | b'\r' | b'\n', ..) | (b',', 2, true) => return Ok(None),
            (b']', 2, true) => self.in_items = false,
            (b'{', ..) => {}
            (_, 0, _) => return Err("this is not a JSON object".into()),
            (_, 2, true) => return Err("an item is not a JSON object".into()),
            (b'[', 1, _) if self.document.ends_with(b"\"items\":") => {
                self.document.push(byte);
                (self.depth, self.in_items) = (2, true);
                return Ok(None);
            }
            _ => {}
        }
        self.buffer().push(byte);
        match byte {
            b'"' => self.in_string = true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth -= 1,
            _ => {}
        }
        Ok(match (self.depth, self.in_items) {
            (0, _) => Some(Piece::Document(mem::take(&mut self.document))),
            (2, true) if self.item.len() <= OBJECT_LIMIT => {
                Some(Piece::Item(mem::take(&mut self.item)))
            }
            _ => None,
        })
    }

    /// Most bytes lie deep within a piece and are only copied, so that is done in one go. Returns
    /// the rest, from the first byte that needs [`Self::take`].
    fn take_run<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        if self.depth < DEEP || self.is_escaped {
            return bytes;
        }
        let (mut rest, mut depth, mut in_string) = (bytes, self.depth, self.in_string);
        loop {
            if in_string {
                rest = after_plain_text(rest);
            }
            let Some((byte, tail)) = rest.split_first() else {
                break;
            };
            match byte {
                b'"' => in_string = !in_string,
                _ if in_string || *byte <= b' ' => break,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == DEEP => break,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            rest = tail;
        }
        (self.depth, self.in_string) = (depth, in_string);
        let (run, _) = bytes.split_at(bytes.len() - rest.len());
        self.buffer().extend_from_slice(run);
        rest
    }

    fn buffer(&mut self) -> &mut Vec<u8> {
        match self.in_items {
            true => &mut self.item,
            false => &mut self.document,
        }
    }

    /// Whether the bytes so far end between documents.
    pub fn is_at_rest(&self) -> bool {
        self.depth == 0
    }
}

/// Skips to a quote, a backslash or a line feed, eight bytes at a time. It may stop short of one.
fn after_plain_text(mut bytes: &[u8]) -> &[u8] {
    const ONES: u64 = u64::MAX / 0xff;
    while let Some((word, tail)) = bytes.split_first_chunk() {
        let word = u64::from_le_bytes(*word);
        // The lowest bit that is set lies in the first such byte.
        let find = |byte: u8| {
            let others = word ^ (ONES * u64::from(byte));
            others.wrapping_sub(ONES) & !others & (ONES << 7)
        };
        match find(b'"') | find(b'\\') | find(b'\n') {
            0 => bytes = tail,
            found => return bytes.split_at(found.trailing_zeros() as usize / 8).1,
        }
    }
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_gives_the_same_pieces() {
        let text = br#"{"a": {"items": [1]}, "items" : [ {"b": "}\" ]\\"}, {"items": [{}]} ], "c": 1} {"d":[]}"#;
        let expected = [
            Piece::Item(br#"{"b":"}\" ]\\"}"#.into()),
            Piece::Item(br#"{"items":[{}]}"#.into()),
            Piece::Document(br#"{"a":{"items":[1]},"items":[],"c":1}"#.into()),
            Piece::Document(br#"{"d":[]}"#.into()),
        ];
        for size in 1..text.len() {
            let mut splitter = Splitter::default();
            let pieces: Vec<_> = text
                .chunks(size)
                .flat_map(|chunk| splitter.push(chunk).unwrap())
                .collect();
            assert_eq!(pieces, expected, "{size}");
            assert!(splitter.is_at_rest());
        }
    }

    #[test]
    fn whole_runs_and_single_bytes_give_the_same_outcome() {
        let pieces = &[
            "\"", "\\", "\n", " ", "{", "}", "[", "]", ",", "é", "!#", "seven b",
        ];
        for inner in crate::text::tests::jumbles(pieces) {
            let text = format!("{{\"items\":[{{\"a\":{inner}}}],\"more than\":\"a word\"}}");
            let split = |size| {
                let mut splitter = Splitter::default();
                let chunks = text.as_bytes().chunks(size);
                let pieces: Result<Vec<_>, _> = chunks.map(|chunk| splitter.push(chunk)).collect();
                pieces.map(|pieces| Vec::from_iter(pieces.into_iter().flatten()))
            };
            assert_eq!(split(text.len()), split(1), "{text}");
        }
    }

    #[test]
    fn whatever_serde_reads_as_a_list_has_as_many_items() {
        let pieces = &["{}", ",", "{\"a\":", "}", "[", "]", "\"", "\\", "1", " "];
        for inner in crate::text::tests::jumbles(pieces) {
            let text = format!("{{\"items\":[{inner}]}}");
            let split = Splitter::default().push(text.as_bytes());
            if let (Ok(list), Ok(pieces)) =
                (serde_json::from_str::<serde_json::Value>(&text), split)
            {
                assert_eq!(
                    list["items"].as_array().unwrap().len() + 1,
                    pieces.len(),
                    "{text}"
                );
            }
        }
    }
}

//! Decodes a file for the parser, and keeps from it the text that it cannot bear.
//!
//! libyaml-safer 0.3 misreads UTF-16 and gives no line for a bad byte. It panics on a comma right
//! after a tag, and on a block scalar or a backslash that ends the input. Its time grows with the
//! square of the number of directives. It refuses the pair of `\u` escapes with which JSON writes
//! an emoji.

use std::io::{self, Read};

use super::outcome::{Fault, Malformed, Position};

/// Ends a last line that has no break. YAML keeps this rare break as it is, so it can be taken off
/// a block scalar again.
pub const ADDED_BREAK: char = '\u{2028}';
const BYTE_ORDER_MARK: char = '\u{feff}';
const MAX_DIRECTIVES: usize = 64;

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

/// How the current word would read if it were a tag, which only the parser can tell.
#[derive(Clone, Copy, PartialEq)]
enum Tag {
    None,
    /// A comma would end it: `!name` or `!<name>`.
    Complete,
    /// Within `!<name>`, where a comma is part of the name.
    Verbatim,
}

pub struct Input {
    file: Vec<u8>,
    encoding: Encoding,
    offset: usize,
    position: Position,
    previous: char,
    /// `\u` came last.
    is_at_escaped_code: bool,
    tag: Tag,
    directives: usize,
}

impl Input {
    pub fn new(file: Vec<u8>) -> Self {
        let (encoding, offset) = match file.as_slice() {
            [0xff, 0xfe, ..] => (Encoding::Utf16(u16::from_le_bytes), 2),
            [0xfe, 0xff, ..] => (Encoding::Utf16(u16::from_be_bytes), 2),
            [0xef, 0xbb, 0xbf, ..] => (Encoding::Utf8, 3),
            _ => (Encoding::Utf8, 0),
        };
        Self {
            file,
            encoding,
            offset,
            position: Position::default(),
            previous: '\n',
            is_at_escaped_code: false,
            tag: Tag::None,
            directives: 0,
        }
    }

    /// The next character for the parser. A fault consumes nothing, so it comes again.
    fn next_char(&mut self) -> Result<Option<char>, Fault> {
        let rest = self.file.get(self.offset..).unwrap_or_default();
        if rest.is_empty() {
            let unfinished = !is_break(self.previous);
            self.previous = ADDED_BREAK;
            return Ok(unfinished.then_some(ADDED_BREAK));
        }
        let (next, width) =
            decode(rest, self.encoding).map_err(|cause| self.position.fault(cause))?;
        if !is_allowed(next) {
            return Err(self.position.fault("control characters are not allowed"));
        }
        if next == ',' && self.tag == Tag::Complete {
            self.tag = Tag::None;
            return Ok(Some(' '));
        }
        if next == '%' && self.position.column == 0 {
            self.directives += 1;
            if self.directives > MAX_DIRECTIVES {
                return Err(self.position.fault("more than 64 directives"));
            }
        }
        // Past the start yaml.v2 takes the mark for text, where this parser would skip it.
        let stray_mark = next == BYTE_ORDER_MARK && self.position != Position::default();
        // `\uD83D` becomes `\u083D`. No node's name holds either, and the columns stay right.
        let is_surrogate = self.is_at_escaped_code
            && matches!(next, 'd' | 'D')
            && decode(rest.get(width..).unwrap_or_default(), self.encoding)
                .is_ok_and(|(digit, _)| digit >= '8');
        self.offset += width;
        self.pass(next);
        Ok(Some(match next {
            _ if stray_mark => char::REPLACEMENT_CHARACTER,
            _ if is_surrogate => '0',
            _ => next,
        }))
    }

    fn pass(&mut self, next: char) {
        self.tag = match (next, self.tag) {
            ('!', _) if !self.previous.is_ascii_alphanumeric() => Tag::Complete,
            ('<', _) if self.previous == '!' => Tag::Verbatim,
            ('>', Tag::Verbatim | Tag::Complete) => Tag::Complete,
            ('"', _) => Tag::None,
            (_, tag) if next.is_ascii_graphic() => tag,
            _ => Tag::None,
        };
        if !is_break(next) {
            self.position.column += 1;
        } else if (self.previous, next) != ('\r', '\n') {
            self.position.line += 1;
            self.position.column = 0;
        }
        self.is_at_escaped_code = (self.previous, next) == ('\\', 'u');
        self.previous = next;
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while let Some(room) = buffer.get_mut(filled..filled + 4) {
            match self.next_char() {
                Ok(Some(next)) => filled += next.encode_utf8(room).len(),
                Err(fault) if filled == 0 => return Err(io::Error::other(Malformed::from(fault))),
                // The text before a fault goes first: the document may end there.
                Ok(None) | Err(_) => break,
            }
        }
        Ok(filled)
    }
}

/// The first character of `bytes`, and how many of them it takes.
fn decode(bytes: &[u8], encoding: Encoding) -> Result<(char, usize), &'static str> {
    match (encoding, bytes) {
        (Encoding::Utf8, [byte @ 0..0x80, ..]) => Ok((char::from(*byte), 1)),
        (Encoding::Utf8, _) => {
            let head = bytes.get(..4).unwrap_or(bytes).utf8_chunks().next();
            let first = head.and_then(|chunk| chunk.valid().chars().next());
            first.map(|c| (c, c.len_utf8())).ok_or("invalid UTF-8")
        }
        (Encoding::Utf16(unit), _) => {
            let units = bytes.as_chunks().0.iter().copied().map(unit);
            let first = char::decode_utf16(units).next().and_then(Result::ok);
            first
                .map(|c| (c, 2 * c.len_utf16()))
                .ok_or("invalid UTF-16")
        }
    }
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_allowed(c: char) -> bool {
    matches!(c, '\t' | ' '..='~' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..) || is_break(c)
}

//! Reads kubectl's JSON into a snapshot, one object at a time.

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::kinds::Kind;
use crate::objects::json::parse;
use crate::objects::splitter::{Piece, Splitter};
use crate::snapshot::{Header, HeaderMetadata, Snapshot};
use crate::text::{excerpt, os_error};

const BUFFER_SIZE: usize = 64 * 1024;

/// `note` is told of each object that is added.
pub fn read(
    input: impl Read,
    snapshot: &mut Snapshot,
    note: &mut dyn FnMut(Kind, &HeaderMetadata),
) -> Result<(), String> {
    // This gives UTF-8, also from the UTF-16 that PowerShell saves.
    let input = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    let mut input = BufReader::with_capacity(BUFFER_SIZE, input);
    let mut splitter = Splitter::default();
    let (mut line, mut is_line_start) = (1u64, true);
    loop {
        let bytes = input.fill_buf().map_err(os_error)?;
        if bytes.is_empty() {
            return if splitter.is_at_rest() {
                Ok(())
            } else {
                Err("the JSON ends early".into())
            };
        }
        for stretch in bytes.split_inclusive(|byte| *byte == b'\n') {
            // Half of kubectl's output is indentation, which the splitter would take byte by byte.
            let text = if is_line_start {
                stretch.trim_ascii_start()
            } else {
                stretch
            };
            let pieces = splitter
                .push(text)
                .map_err(|cause| format!("line {line}: {cause}"))?;
            for piece in pieces {
                add(&piece, snapshot, note).map_err(|cause| {
                    format!(
                        "line {line}: in the object that ends here: {}",
                        excerpt(&cause)
                    )
                })?;
            }
            is_line_start = stretch.ends_with(b"\n");
            line += u64::from(is_line_start);
        }
        let length = bytes.len();
        input.consume(length);
    }
}

fn add(
    piece: &Piece,
    snapshot: &mut Snapshot,
    note: &mut dyn FnMut(Kind, &HeaderMetadata),
) -> Result<(), String> {
    let (Piece::Item(json) | Piece::Document(json)) = piece;
    // Text in a legacy encoding must not cost the whole answer.
    let json = String::from_utf8_lossy(json);
    let header: Header = parse(json.as_bytes())?;
    if header.kind.is_empty() && matches!(piece, Piece::Item(_)) {
        return Err("it has no kind".into());
    }
    if let Some(kind) = Kind::of(&header.api_version, &header.kind) {
        snapshot.add(kind, &header.metadata, json.as_bytes())?;
        note(kind, &header.metadata);
    }
    Ok(())
}

//! Lets in gRPC's C core (Python, C++, Ruby) on a unix socket.
//!
//! It sends the socket's percent-encoded path as `:authority`, and h2 resets such a stream before
//! we see it. Name and value come as plain literals, so the offending bytes are replaced in place,
//! which keeps the sizes in both HPACK tables equal.

const NAME: &[u8] = b"\x0a:authority";

/// Follows one header block, which may come in any pieces.
pub enum AuthorityRewriter {
    /// How much of the name has been seen.
    Name(usize),
    Length,
    /// HPACK's integers go on in groups of seven bits.
    LongLength {
        sum: usize,
        shift: u32,
    },
    Value {
        left: usize,
    },
    Done,
}

impl Default for AuthorityRewriter {
    fn default() -> Self {
        Self::Name(0)
    }
}

impl AuthorityRewriter {
    pub fn rewrite(&mut self, block: &mut [u8]) {
        for byte in block {
            let low_bits = usize::from(*byte & 0x7f);
            *self = match *self {
                Self::Name(seen) if NAME.get(seen) != Some(byte) => {
                    Self::Name(usize::from(NAME.first() == Some(byte)))
                }
                Self::Name(seen) if seen + 1 < NAME.len() => Self::Name(seen + 1),
                Self::Name(_) => Self::Length,
                // The top bit says Huffman, which cannot be rewritten in place.
                Self::Length if *byte > 0x7f => Self::Done,
                Self::Length if *byte == 0x7f => Self::LongLength {
                    sum: low_bits,
                    shift: 0,
                },
                Self::Length => Self::Value { left: low_bits },
                Self::LongLength { shift: 15.., .. } => Self::Done,
                Self::LongLength { sum, shift } => match sum + (low_bits << shift) {
                    sum if *byte > 0x7f => Self::LongLength {
                        sum,
                        shift: shift + 7,
                    },
                    left => Self::Value { left },
                },
                Self::Value { left: 0 } | Self::Done => return,
                Self::Value { left } => {
                    if !byte.is_ascii_alphanumeric() && *byte != b'.' {
                        *byte = b'-';
                    }
                    Self::Value { left: left - 1 }
                }
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_path_is_rewritten_to_its_last_byte_and_no_further() {
        let block = |filler| [NAME, &[0x7f, 3], &[filler; 130], b"/next"].concat();
        let mut bytes = block(b'%');
        AuthorityRewriter::default().rewrite(&mut bytes);
        assert_eq!(bytes, block(b'-'));
    }
}

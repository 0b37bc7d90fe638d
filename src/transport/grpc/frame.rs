//! Messages on a stream: a flag byte, four bytes of length, the payload.

use bytes::Bytes;

use crate::proto::RpcStatus;

const PREFIX: usize = 5;

pub fn encode(message: &[u8]) -> Bytes {
    let mut frame = Vec::with_capacity(PREFIX + message.len());
    frame.push(0);
    frame.extend_from_slice(&(message.len() as u32).to_be_bytes());
    frame.extend_from_slice(message);
    frame.into()
}

/// Finds messages in bytes that may be split anywhere. Call [`Self::next`] after each
/// [`Self::push`], so that an oversize message is refused before it is buffered.
pub struct Deframer {
    buffer: Vec<u8>,
    limit: usize,
}

impl Deframer {
    pub fn new(limit: usize) -> Self {
        Self {
            buffer: Vec::new(),
            limit,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn next(&mut self) -> Result<Option<Vec<u8>>, RpcStatus> {
        let Some(([flag, length @ ..], rest)) = self.buffer.split_first_chunk::<PREFIX>() else {
            return Ok(None);
        };
        if *flag != 0 {
            return Err(RpcStatus::new(
                RpcStatus::INTERNAL,
                "the message is marked as compressed",
            ));
        }
        let length = u32::from_be_bytes(*length) as usize;
        if length > self.limit {
            let text = format!(
                "a message of {length} bytes is over the limit of {}",
                self.limit
            );
            return Err(RpcStatus::new(RpcStatus::RESOURCE_EXHAUSTED, text));
        }
        let Some((message, rest)) = rest.split_at_checked(length) else {
            return Ok(None);
        };
        let message = message.to_vec();
        self.buffer = rest.to_vec();
        Ok(Some(message))
    }

    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }
}

/// The one message of a unary request or reply.
pub struct Single {
    deframer: Deframer,
    message: Option<Vec<u8>>,
}

impl Single {
    pub fn new(limit: usize) -> Self {
        Self {
            deframer: Deframer::new(limit),
            message: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<(), RpcStatus> {
        self.deframer.push(bytes);
        if self.message.is_none() {
            self.message = self.deframer.next()?;
        }
        match self.message.is_some() && self.deframer.buffered() > 0 {
            true => Err(RpcStatus::new(
                RpcStatus::INTERNAL,
                "more than one message in a unary call",
            )),
            false => Ok(()),
        }
    }

    /// Call at the end of the stream.
    pub fn finish(&mut self) -> Result<Vec<u8>, RpcStatus> {
        self.message
            .take()
            .ok_or_else(|| match self.deframer.buffered() {
                0 => RpcStatus::new(RpcStatus::INTERNAL, "no message in a unary call"),
                _ => RpcStatus::new(RpcStatus::INTERNAL, "the message is cut short"),
            })
    }

    pub fn buffered(&self) -> usize {
        self.deframer.buffered() + self.message.as_ref().map_or(0, Vec::len)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_split_gives_the_same_messages() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let sent: Vec<Vec<u8>> = (0..random.usize(..5))
                .map(|_| (0..random.usize(..=40)).map(|_| random.u8(..)).collect())
                .collect();
            let wire: Vec<u8> = sent.iter().flat_map(|message| encode(message)).collect();
            let (mut deframer, mut received, mut rest) = (Deframer::new(40), Vec::new(), &wire[..]);
            while !rest.is_empty() {
                let piece;
                (piece, rest) = rest.split_at(random.usize(..=rest.len()));
                deframer.push(piece);
                received.extend(std::iter::from_fn(|| deframer.next().unwrap()));
            }
            assert_eq!((received, deframer.buffered()), (sent, 0));
        }
    }

    #[test]
    fn the_prefix_alone_decides_a_refusal() {
        let code = |bytes: &[u8]| Single::new(4).push(bytes).err().map(|status| status.code);
        assert_eq!(code(&[0, 0, 0, 0, 4]), None);
        assert_eq!(code(&[0, 0, 0, 0, 5]), Some(RpcStatus::RESOURCE_EXHAUSTED));
        assert_eq!(code(&[1, 0, 0, 0, 0]), Some(RpcStatus::INTERNAL));
        assert_eq!(code(&[0, 0, 0, 0, 0, 0]), Some(RpcStatus::INTERNAL));
    }
}

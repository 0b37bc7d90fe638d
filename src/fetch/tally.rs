//! Counts the devices in the kubelet's reply to GetAllocatableResources while it arrives. With
//! 60,000 devices that reply is 5 MB, which is too much to hold. `proto/podresources.proto` has its
//! shape.

use prost::decode_length_delimiter as varint;

use crate::resource::Resource;

const REPLY_LIMIT: usize = 64 << 20;
/// For any field but a list of devices.
const FIELD_LIMIT: usize = 64 << 10;
const RESOURCE_LIMIT: usize = 1024;
/// A domain, a slash and a name.
const NAME_LIMIT: usize = 253 + 1 + 63;
const MALFORMED: &str = "the reply is not the expected message";

// A field's number and wire type. The first is also `devices`, outside an entry.
const RESOURCE_NAME: usize = 1 << 3 | 2;
const DEVICE_ID: usize = 2 << 3 | 2;

#[derive(Default)]
pub struct Tally {
    /// The start of a field that is not whole yet.
    unread: Vec<u8>,
    /// How many bytes of the message are still to be read; `None` before its length has come.
    message_left: Option<usize>,
    /// The same for the `ContainerDevices` that is being read; zero between two of them.
    entry_left: usize,
    /// The index of that entry's resource.
    current: usize,
    /// A device is listed once for each NUMA node that it is on, one after the other.
    last_id: Vec<u8>,
    resources: Vec<Resource>,
}

impl Tally {
    /// Takes the next bytes of the gRPC stream.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), &'static str> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(bytes);
        let mut rest = unread.as_slice();
        while let Some(after) = self.read_part(rest)? {
            rest = after;
        }
        self.unread = rest.into();
        match rest.len() > FIELD_LIMIT {
            true => Err(MALFORMED),
            false => Ok(()),
        }
    }

    /// Call at the end of the stream.
    pub fn finish(self) -> Result<Vec<Resource>, &'static str> {
        let is_whole = self.message_left == Some(0) && self.entry_left == 0;
        (is_whole && self.unread.is_empty())
            .then_some(self.resources)
            .ok_or(MALFORMED)
    }

    /// Reads the message's length, the start of an entry, or a field. Gives the bytes after it, or
    /// `None` if it is not whole yet.
    fn read_part<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<&'a [u8]>, &'static str> {
        let Some(message_left) = self.message_left else {
            let Some(([flag, length @ ..], rest)) = bytes.split_first_chunk::<5>() else {
                return Ok(None);
            };
            let length = u32::from_be_bytes(*length) as usize;
            if *flag != 0 || length > REPLY_LIMIT {
                return Err("the reply is compressed, or over the limit of 64 MiB");
            }
            self.message_left = Some(length);
            return Ok(Some(rest));
        };
        let mut rest = bytes;
        let (Ok(key), Ok(number)) = (varint(&mut rest), varint(&mut rest)) else {
            return Ok(None);
        };
        let starts_entry = self.entry_left == 0 && key == RESOURCE_NAME;
        let length = match key & 7 {
            2 if !starts_entry => number,
            0 | 2 => 0,
            _ => return Err(MALFORMED),
        };
        let Some((value, rest)) = rest.split_at_checked(length) else {
            return Ok(None);
        };
        let used = bytes.len() - rest.len();
        self.message_left = Some(message_left.checked_sub(used).ok_or(MALFORMED)?);
        if starts_entry {
            self.entry_left = number;
        } else if self.entry_left > 0 {
            self.entry_left = self.entry_left.checked_sub(used).ok_or(MALFORMED)?;
            self.read_field(key, value)?;
        }
        Ok(Some(rest))
    }

    fn read_field(&mut self, key: usize, value: &[u8]) -> Result<(), &'static str> {
        if key == RESOURCE_NAME {
            let name = str::from_utf8(value).or(Err(MALFORMED))?;
            let count = self.resources.len();
            let found = self.resources.iter().position(|own| *own.name == *name);
            let index = found.unwrap_or(count);
            if index >= RESOURCE_LIMIT || name.len() > NAME_LIMIT {
                return Err("the reply has over 1,024 resources, or a name that is too long");
            }
            self.resources.extend(found.is_none().then(|| Resource {
                name: name.into(),
                capacity: 0,
                healthy: 0,
            }));
            if std::mem::replace(&mut self.current, index) != index {
                self.last_id.clear();
            }
        } else if key == DEVICE_ID && self.last_id != value {
            let resource = self.resources.get_mut(self.current).ok_or(MALFORMED)?;
            resource.healthy += 1;
            resource.capacity += 1;
            self.last_id = value.into();
        }
        Ok(())
    }
}

#[cfg(test)]
pub mod tests {
    use prost::Message;

    use super::*;
    use crate::proto::pod_resources::{AllocatableResourcesResponse, ContainerDevices};
    use crate::transport::grpc::frame;

    /// The message, from a resource's name and its devices' ids for each entry.
    pub fn reply(entries: &[(&str, &str)]) -> Vec<u8> {
        let entry = |(name, ids): &(&str, &str)| ContainerDevices {
            resource_name: name.to_string(),
            device_ids: ids.split_terminator(' ').map(String::from).collect(),
        };
        let devices = entries.iter().map(entry).collect();
        AllocatableResourcesResponse { devices }.encode_to_vec()
    }

    pub fn count(message: &[u8], piece: usize) -> Result<Vec<Resource>, &'static str> {
        let mut tally = Tally::default();
        for bytes in frame::encode(message).chunks(piece) {
            tally.push(bytes)?;
            assert!(tally.unread.len() <= FIELD_LIMIT);
        }
        tally.finish()
    }

    fn counts(message: &[u8], piece: usize) -> Vec<(String, u64)> {
        let resources = count(message, piece).unwrap().into_iter();
        resources
            .map(|own| (own.name.to_string(), own.healthy))
            .collect()
    }

    #[test]
    fn any_split_gives_the_same_counts() {
        let mut message = reply(&[("a/x", "0"), ("a/x", "0"), ("a/y", "0 1"), ("a/x", "1")]);
        // A packed list of CPUs, and a number in a field that is not known.
        message.extend([0x12, 2, 0, 1, 0x48, 0x80, 1]);
        for piece in 1..message.len() + 6 {
            let expected = [("a/x".to_owned(), 2), ("a/y".to_owned(), 2)];
            assert_eq!(counts(&message, piece), expected);
        }
        assert_eq!(counts(&[], 1), []);
    }

    #[test]
    fn one_entry_may_hold_any_number_of_devices() {
        let ids: String = (0..60_000).map(|id| format!("GPU-{id:036} ")).collect();
        assert_eq!(counts(&reply(&[("a/x", &ids)]), 16_384)[0].1, 60_000);
    }

    #[test]
    fn a_reply_that_is_cut_or_garbled_is_an_error_and_no_count() {
        let message = reply(&[("a/x", "0 1")]);
        for cut in 1..message.len() {
            assert!(count(&message[..cut], 3).is_err(), "{cut}");
        }
        assert!(count(&vec![0xff; 100_000], 4096).is_err());
        let names: Vec<String> = (0..1025).map(|number| format!("a/{number}")).collect();
        let entries: Vec<_> = names.iter().map(|name| (name.as_str(), "0")).collect();
        assert!(count(&reply(&entries), 4096).is_err());
        assert!(count(&reply(&entries[1..]), 4096).is_ok());
    }
}

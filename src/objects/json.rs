//! Reads JSON in memory that is in proportion to what is kept of it, whatever its shape.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// The most that the API server lets any of these arrays have is a slice's 20,000 ports.
const KEPT_LIMIT: usize = 20_000;
const CAP: usize = 4096;
/// No UTF-8 text has this byte.
const SEPARATOR: u8 = 0xff;

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    serde_json::from_slice(json).map_err(|error| {
        // The position would be one within this piece, with its white space gone.
        let message = error.to_string();
        message
            .rsplit_once(" at line ")
            .map_or(&*message, |(cause, _)| cause)
            .into()
    })
}

/// Go writes an empty list or map as `null`.
pub fn nullable<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    input: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(input)?.unwrap_or_default())
}

/// An element of an array, which may have no bearing on any verdict.
pub trait Keep {
    fn is_kept(&self) -> bool {
        true
    }
}

impl Keep for String {}

/// The elements that count, or an error if they are too many.
pub fn kept<'de, D: Deserializer<'de>, T: Keep + Deserialize<'de>>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    input.deserialize_any(Elements::new(KEPT_LIMIT, Excess::Refused))
}

/// As [`kept`], but elements past the limit are dropped. This is for the arrays of a pod, or else
/// anyone who may make a pod could stop the list of all pods from being read.
pub fn capped<'de, D: Deserializer<'de>, T: Keep + Deserialize<'de>>(
    input: D,
) -> Result<Vec<T>, D::Error> {
    input.deserialize_any(Elements::new(CAP, Excess::Dropped))
}

pub fn first<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    Ok(input
        .deserialize_any(Elements::new(1, Excess::Dropped))?
        .pop())
}

struct Elements<T> {
    limit: usize,
    excess: Excess,
    element: PhantomData<T>,
}

#[derive(PartialEq)]
enum Excess {
    Refused,
    Dropped,
}

impl<T> Elements<T> {
    fn new(limit: usize, excess: Excess) -> Self {
        Self {
            limit,
            excess,
            element: PhantomData,
        }
    }
}

impl<'de, T: Keep + Deserialize<'de>> Visitor<'de> for Elements<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_unit<E>(self) -> Result<Vec<T>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Vec<T>, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = input.next_element::<T>()? {
            elements.extend(Some(element).filter(T::is_kept));
            if self.excess == Excess::Dropped && elements.len() == self.limit {
                while input.next_element::<IgnoredAny>()?.is_some() {}
                break;
            }
            if elements.len() > self.limit {
                return Err(Error::custom(
                    "an array is over the limit of 20,000 entries",
                ));
            }
        }
        Ok(elements)
    }
}

/// Keys and values in turn. Anyone who may make a pod can give it any number of labels, so they
/// take no more room than their text, and are never refused.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Vec<u8>);

impl Labels {
    pub fn insert(&mut self, key: &str, value: &str) {
        for text in [key, value] {
            self.0.extend_from_slice(text.as_bytes());
            self.0.push(SEPARATOR);
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.iter().filter(|(found, _)| *found == key).last()?;
        Some(value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let texts = self.0.split(|byte| *byte == SEPARATOR);
        let mut texts = texts.map(|text| str::from_utf8(text).unwrap_or_default());
        std::iter::from_fn(move || texts.next().zip(texts.next()))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Labels {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut input: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = input.next_entry::<String, String>()? {
            self.insert(&key, &value);
        }
        Ok(self)
    }
}

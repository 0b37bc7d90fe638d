//! Writes the JSON that the commands and the pages print.

use crate::text::quoted;

/// Ends a document that [`Object::begin_list`] has begun.
pub const END_OF_LIST: &str = "]}\n";

/// An object's members so far.
#[derive(Default)]
pub struct Object(String);

impl Object {
    pub fn text(&mut self, key: &str, text: &str) -> &mut Self {
        self.value(key, &quoted(text))
    }

    pub fn text_or_null(&mut self, key: &str, text: Option<&str>) -> &mut Self {
        match text {
            Some(text) => self.text(key, text),
            None => self.value(key, "null"),
        }
    }

    pub fn list(&mut self, key: &str, values: &[String]) -> &mut Self {
        self.value(key, &["[", &values.join(","), "]"].concat())
    }

    /// `value` is JSON already, such as a number.
    pub fn value(&mut self, key: &str, value: &str) -> &mut Self {
        let separator = if self.0.is_empty() { "" } else { "," };
        self.0 += &[separator, &quoted(key), ":", value].concat();
        self
    }

    pub fn finish(&self) -> String {
        ["{", &self.0, "}"].concat()
    }

    /// The start of a document whose last member is a list that is too long to hold.
    pub fn begin_list(&mut self, key: &str) -> String {
        ["{", &self.value(key, "[").0].concat()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn another_parser_reads_what_was_written() {
        let parse = |text: String| serde_json::from_str::<Value>(&text).unwrap();
        let mut object = Object::default();
        assert_eq!(parse(object.finish()), json!({}));
        object.text("a", "\"\n").text_or_null("b", None);
        object.list("c", &["1".into(), "true".into()]);
        assert_eq!(
            parse(object.begin_list("d") + "2" + END_OF_LIST),
            json!({"a": "\"\n", "b": null, "c": [1, true], "d": [2]})
        );
    }
}

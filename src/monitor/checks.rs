//! The checks that the user has given.

use std::rc::Rc;

use crate::check::{NodeConfig, Parsed};
use crate::discovery::Group;
use crate::engine::check::{CheckId, CheckSpec, RESERVED};
use crate::text::quoted;

#[derive(Default)]
pub struct Checks {
    pub specs: Vec<CheckSpec>,
    pub groups: Vec<Group>,
}

impl Checks {
    pub fn add(&mut self, parsed: Parsed, node: &Rc<NodeConfig>) -> Result<(), String> {
        let names = self.specs.iter().map(|spec| &*spec.id.name);
        if names.chain(RESERVED).any(|taken| taken == parsed.name) {
            let name = quoted(&parsed.name);
            return Err(format!(
                "the name {name} is taken; give it another with NAME="
            ));
        }
        let spec = CheckSpec {
            // Checks sort by `order`. Those that a `plugins:` argument finds get its order plus one,
            // so that they come right after it.
            id: CheckId {
                order: 2 * self.specs.len(),
                name: parsed.name.into(),
            },
            group: None,
            options: parsed.options,
            check: parsed.check,
        };
        (self.groups).extend(
            parsed
                .selection
                .map(|selection| Group::new(selection, &spec, node)),
        );
        self.specs.push(spec);
        Ok(())
    }
}

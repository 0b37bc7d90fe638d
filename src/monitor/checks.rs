//! The checks that the user has given.

use std::rc::Rc;

use crate::check::{NodeConfig, Parsed, Selection};
use crate::discovery::Inventory;
use crate::engine::check::{CheckId, CheckSpec, RESERVED};
use crate::text::quoted;

#[derive(Default)]
pub struct Checks {
    pub node: Rc<NodeConfig>,
    /// A `plugins:` argument has a selection.
    pub specs: Vec<(CheckSpec, Option<Selection>)>,
    /// What the node should have, if the API server is asked.
    pub inventory: Option<Box<dyn Inventory>>,
}

impl Checks {
    pub fn on(node: Rc<NodeConfig>) -> Self {
        Self {
            node,
            specs: Vec::new(),
            inventory: None,
        }
    }

    pub fn is_taken(&self, name: &str) -> bool {
        RESERVED.contains(&name) || self.specs.iter().any(|(spec, _)| *spec.id.name == *name)
    }

    pub fn add(&mut self, parsed: Parsed) -> Result<(), String> {
        if self.is_taken(&parsed.name) {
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
        self.specs.push((spec, parsed.selection));
        Ok(())
    }

    pub fn discover(&self) -> bool {
        self.specs.iter().any(|(_, selection)| selection.is_some())
    }

    /// On a new node no plugin has come yet, so none fails unless one is required.
    pub fn pass_on_an_empty_node(&self) -> bool {
        let requires_nothing = |selection: &Selection| selection.required.is_empty();
        self.discover()
            && self
                .specs
                .iter()
                .all(|(_, selection)| selection.as_ref().is_some_and(requires_nothing))
    }
}

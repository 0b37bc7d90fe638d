//! What a table of flags says of each flag.

/// Defines an enum of flags and `FLAGS`, the table of their [`FlagSpec`]s, from one row for each.
macro_rules! flags {
    ($set:ident: $($flag:ident($name:expr, $value:expr, $commands:expr, $variables:expr, $help:expr),)*) => {
        #[derive(Clone, Copy)]
        pub enum $set {
            $($flag,)*
        }

        pub static FLAGS: &[FlagSpec] = &[$(FlagSpec {
            name: $name,
            value: $value,
            commands: $commands,
            variables: $variables,
            help: $help,
        },)*];

        impl AnyFlag for $set {
            #[allow(clippy::indexing_slicing, reason = "each variant has its row")]
            fn spec(self) -> &'static FlagSpec {
                &FLAGS[self as usize]
            }
        }
    };
}
pub(super) use flags;

pub const COMMANDS: [&str; 7] = [
    "serve", "check", "wait", "status", "list", "probe", "install",
];
pub const CHECKING: &str = "serve check wait";
pub const LOOKING: &str = "serve check wait list";

pub struct FlagSpec {
    pub name: &'static str,
    /// What the help calls its value; empty for a switch.
    pub value: &'static str,
    /// Separated by spaces, like `variables`.
    pub commands: &'static str,
    /// The first that is set counts.
    pub variables: &'static str,
    /// The first flag of a group has the group's heading on a line before this.
    pub help: &'static str,
}

/// A flag of this table, or of the cluster's.
pub trait AnyFlag: Copy {
    fn spec(self) -> &'static FlagSpec;

    fn name(self) -> &'static str {
        self.spec().name
    }
}

impl FlagSpec {
    pub fn is_for(&self, command: &str) -> bool {
        self.commands.split(' ').any(|taker| taker == command)
    }
}

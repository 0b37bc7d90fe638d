//! A plugin, and which pods run it. Kubernetes does not record that, so without a ledger it is a guess from names.

use crate::kinds::program::Program;
use crate::objects::pod_spec::HostFolders;

/// Words that many plugins' names have, and that so point to none.
const COMMON_WORDS: [&str; 18] = [
    "cloud",
    "cluster",
    "com",
    "csi",
    "dev",
    "devices",
    "dra",
    "driver",
    "example",
    "gpu",
    "io",
    "k8s",
    "kubernetes",
    "net",
    "org",
    "plugin",
    "sigs",
    "storage",
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Plugin {
    pub kind: PluginKind,
    /// A driver's name, or a resource's.
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PluginKind {
    Csi,
    Dra,
    Device,
}

/// Why a pod or a workload is taken to run a plugin, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clue {
    /// Its name or image has this many words of the plugin's name.
    Resemblance(usize),
    /// Its arguments, variables or host paths have the plugin's name.
    Mention,
    Ledger,
}

impl Plugin {
    pub fn new(kind: PluginKind, name: &str) -> Self {
        Self {
            kind,
            name: name.into(),
        }
    }

    /// What to call it in a sentence.
    pub fn noun(&self) -> &'static str {
        if self.kind == PluginKind::Device {
            "device plugin"
        } else {
            "driver"
        }
    }

    /// Whether a pod with these folders and this program could be the plugin's part on a node.
    pub fn node_clue(&self, folders: &HostFolders, program: &Program) -> Option<Clue> {
        let clue = self.clue(program).filter(|_| folders.can_run_plugin())?;
        let is_of_kind = match self.kind {
            PluginKind::Csi => folders.has_registry() && program.is_csi(),
            PluginKind::Dra => folders.has_registry() && !program.is_csi(),
            PluginKind::Device => folders.has_device_plugins() || !folders.has_registry(),
        };
        // Exporters and installers mount the kubelet's root too, and bear the vendor's name.
        let is_likely =
            is_of_kind && folders.has_plugin_folder() && !self.is_another_drivers(folders);
        (clue == Clue::Mention || is_likely).then_some(clue)
    }

    pub fn clue(&self, program: &Program) -> Option<Clue> {
        if program.mentions(&self.name) {
            return Some(Clue::Mention);
        }
        let is_separator = |letter: char| !letter.is_ascii_alphanumeric();
        let name = self.name.to_lowercase();
        let words = name
            .split(is_separator)
            .filter(|word| word.len() > 1 && !COMMON_WORDS.contains(word));
        // A longer word also counts inside another, as "azure" and "disk" do in "azuredisk".
        let is_there = |word: &str| {
            program
                .names
                .split(is_separator)
                .any(|own| own == word || (word.len() > 3 && own.contains(word)))
        };
        // The first word is what tells one driver of a vendor from the next.
        is_there(words.clone().next()?)
            .then(|| Clue::Resemblance(words.filter(|word| is_there(word)).count()))
    }

    /// Whether the folders include one that is named after a driver, and not after this one.
    fn is_another_drivers(&self, folders: &HostFolders) -> bool {
        let mut names = folders
            .0
            .iter()
            .filter_map(|folder| Some(folder.rsplit_once("/plugins/")?.1));
        self.kind != PluginKind::Device
            && names.any(|name| name.matches('.').count() > 1 && !name.contains(&self.name))
    }
}

/// Those of the candidates that have the strongest clue, and that clue.
pub fn likeliest<T>(candidates: impl Iterator<Item = (T, Option<Clue>)>) -> Option<(Vec<T>, Clue)> {
    let candidates: Vec<(T, Clue)> = candidates
        .filter_map(|(candidate, clue)| Some((candidate, clue?)))
        .collect();
    let best = candidates.iter().map(|(_, clue)| *clue).max()?;
    let found = candidates.into_iter().filter(|(_, clue)| *clue == best);
    Some((found.map(|(candidate, _)| candidate).collect(), best))
}

impl PluginKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Csi => "csi",
            Self::Dra => "dra",
            Self::Device => "device",
        }
    }
}

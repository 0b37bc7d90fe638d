//! What each kind of check asks for, and what it makes of the answers. Nothing here touches a
//! socket, a file or the clock. A new kind is one file and its row in [`KINDS`].

use std::rc::Rc;

use crate::engine::check::{Check, Options};
use crate::secret;
use crate::text::{excerpt, no_effect, quoted, suggestion};

mod cluster_view;
mod csi;
mod device;
mod dra;
mod file;
mod grpc;
mod http;
pub mod livenessprobe;
pub mod mounts;
mod node_config;
pub mod plugin;
mod plugins;
mod settings;
pub mod status_file;
mod tcp;
mod unix;

#[cfg(any(test, feature = "cluster"))]
pub use cluster_view::ClusterView;
pub use cluster_view::Gap;
pub use node_config::NodeConfig;
pub use plugins::{Selection, folders};
use settings::Settings;

#[rustfmt::skip]
pub const KINDS: &[Kind] = &[
    kind("dra:DRIVER", "deep deep-interval deep-grace min", dra::build, "a DRA driver answers GetInfo and an empty NodePrepareResources")
        .using("--busy-grace --restart-unregistered --kubelet-sockets --kubelet-version"),
    kind("csi:SOCKET|DRIVER", "", csi::build, "a CSI driver answers Probe; given its name, its registrar answers too"),
    kind("device:SOCKET", "resource min", device::build, "a device plugin answers GetDevicePluginOptions")
        .using("--restart-unregistered --kubelet-sockets --pod-resources"),
    kind("plugins:", "require min exclude forget probe skip-probe deep deep-interval deep-grace", plugins::build, "every plugin on the node passes its check")
        .using("--kubelet-sockets --kubelet-version --pod-resources"),
    kind("grpc:ADDRESS", "service", grpc::build, "a gRPC health service says SERVING"),
    kind("http://HOST:PORT/PATH", http::OPTIONS, http::build, "GET gives 200 to 399"),
    kind("https://HOST:PORT/PATH", http::OPTIONS, http::build_secure, "GET over TLS gives 200 to 399 (cluster build only)"),
    kind("tcp://HOST:PORT", "", tcp::build, "a connection opens"),
    kind("unix:SOCKET", "", unix::build, "a connection opens"),
    kind("file:PATH", "max-age", file::build, "the file is there, and was written within max-age"),
    kind("status-file:PATH", "enabled", status_file::build, "this node's entry in the file says restarted: true"),
];

pub struct Kind {
    /// `KIND:TARGET`, as the help shows it.
    pub usage: &'static str,
    /// Its own, separated by spaces.
    pub options: &'static str,
    /// The flags that do something only for some kinds, and for this one.
    pub flags: &'static str,
    build: Build,
    pub help: &'static str,
}

type Build = fn(&Settings<'_>, &Rc<NodeConfig>) -> Result<Box<dyn Check>, String>;

const fn kind(
    usage: &'static str,
    options: &'static str,
    build: Build,
    help: &'static str,
) -> Kind {
    Kind {
        usage,
        options,
        flags: "",
        build,
        help,
    }
}

impl Kind {
    const fn using(self, flags: &'static str) -> Self {
        Self { flags, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.usage.split(':').next().unwrap_or_default()
    }
}

/// One check, as the user has given it.
pub struct Parsed {
    pub name: String,
    pub check: Box<dyn Check>,
    pub options: Options,
    /// For `plugins:`.
    pub selection: Option<Selection>,
    /// The name to take if another check has the same one by default.
    pub spare_name: Option<String>,
    /// Says which options can have no effect.
    pub warnings: Vec<String>,
}

impl Parsed {
    pub fn new(name: &str, check: Box<dyn Check>, options: Options) -> Self {
        Self {
            name: name.into(),
            check,
            options,
            selection: None,
            spare_name: None,
            warnings: Vec::new(),
        }
    }
}

/// Reads `[NAME=]KIND:TARGET[,OPTION=VALUE]...`.
pub fn parse(text: &str, node: &Rc<NodeConfig>, defaults: Options) -> Result<Parsed, String> {
    let (name, word, rest) = split(text).unwrap_or((None, text, ""));
    let kind = KINDS.iter().find(|kind| kind.name() == word);
    let Some(kind) = kind.filter(|_| word != text) else {
        return Err(explain_no_kind(text, word, rest));
    };
    let is_group = word == "plugins";
    let settings = Settings::split(rest, kind.options, is_group)?;
    if settings.target.is_empty() && !is_group {
        return Err(format!("the target is empty; write {}", kind.usage));
    }
    let check = (kind.build)(&settings, node)?;
    let spare_name = (name.is_none() && !is_group).then(|| name_by_target(&settings));
    let name = name.unwrap_or(if word == "dra" { settings.target } else { word });
    if name.is_empty() || name.contains(|letter: char| letter == '/' || letter.is_control()) {
        return Err(format!(
            "the name {} must be one line, not empty, with no slash",
            quoted(name)
        ));
    }
    let options = Options {
        // Restarting this pod cures nobody else's plugin.
        skips_liveness: is_group,
        ..settings.options(defaults)?
    };
    let selection = is_group.then(|| Selection::parse(&settings, node));
    Ok(Parsed {
        selection: selection.transpose()?,
        spare_name,
        warnings: idle_options(name, word, &settings, node),
        ..Parsed::new(name, check, options)
    })
}

/// Why `text` is no check, and what may have been meant. `word` stands where its kind should.
fn explain_no_kind(text: &str, word: &str, rest: &str) -> String {
    if let Some(kind) = KINDS.iter().find(|kind| kind.name() == text) {
        return format!("the colon is missing; write {}", kind.usage);
    }
    let shown = redact(text);
    let cause = if word == text && looks_like_path(text) {
        format!("the kind is missing, as in csi:{shown} or unix:{shown}")
    } else if word == text && text.contains('.') {
        format!("the kind is missing, as in dra:{shown} or csi:{shown}")
    } else if rest.parse::<u16>().is_ok() {
        "the kind is missing, as in tcp://HOST:PORT or grpc:HOST:PORT".into()
    } else {
        let hint = suggestion(
            &word.to_ascii_lowercase(),
            &mut KINDS.iter().map(Kind::name),
        );
        format!("unknown kind {}{hint}", quoted(&secret::name_only(word)))
    };
    let joint = if cause.ends_with('?') { " A" } else { "; a" };
    [&cause, joint, " ", &form()].concat()
}

/// Follows the word "a".
pub fn form() -> String {
    let kinds: Vec<_> = KINDS.iter().map(Kind::name).collect();
    format!(
        "check is [NAME=]KIND:TARGET, and the kinds are {}",
        kinds.join(", ")
    )
}

fn looks_like_path(text: &str) -> bool {
    text.starts_with(['/', '.']) || text.ends_with(".sock")
}

/// A name that tells a check from others of its kind. It leaves out a URL's query.
fn name_by_target(settings: &Settings<'_>) -> String {
    let target = settings
        .target
        .strip_prefix("//")
        .unwrap_or(settings.target);
    let target = secret::path_only(target.trim_end_matches('/'));
    let name = match (settings.get("resource"), settings.get("service")) {
        (Some(resource), _) => resource.into(),
        (None, Some(service)) => [&target, "/", service].concat(),
        (None, None) => target,
    };
    excerpt(&name)
}

/// A warning for each option that can have no effect.
fn idle_options(name: &str, kind: &str, settings: &Settings<'_>, node: &NodeConfig) -> Vec<String> {
    let is_deep = settings.get("deep").is_some_and(|value| value != "false");
    let can_count = node.cluster_view().is_some() || (kind != "dra" && node.can_count_devices());
    let mut warnings = Vec::new();
    for (option, _) in settings.in_order() {
        let cause = match option {
            "grace" | "busy-grace" | "deep-grace" if !node.is_serving => "outside serve",
            "grace" | "busy-grace" if kind == "plugins" => "here: plugins: never fails liveness",
            "busy-grace" if kind != "dra" => "here: only a dra: check can be busy",
            "deep-interval" | "deep-grace" if !is_deep => "without deep",
            "skip-probe" if settings.get("probe").is_none() => "without probe",
            "min" if !can_count => "without --cluster-view",
            _ => continue,
        };
        warnings.push(no_effect(&format!("{name}: {option}"), cause));
    }
    warnings.dedup();
    warnings
}

/// A check as an error may show it. With no known kind it may be a header, so only its name shows.
pub fn redact(text: &str) -> String {
    if is_check(text) || (looks_like_path(text) && !text.contains([':', '='])) {
        secret::redact(text)
    } else {
        secret::name_only(text)
    }
}

/// Whether the text begins with a known kind.
pub fn is_check(text: &str) -> bool {
    split(text).is_some_and(|(_, word, _)| KINDS.iter().any(|kind| kind.name() == word))
}

pub fn uses_registry(text: &str) -> bool {
    split(text).is_some_and(|(_, kind, target)| {
        kind == "dra" || kind == "plugins" || (kind == "csi" && !target.contains('/'))
    })
}

pub fn kind_of(text: &str) -> &str {
    split(text).map_or("", |(_, kind, _)| kind)
}

/// The name, the kind and the rest.
fn split(text: &str) -> Option<(Option<&str>, &str, &str)> {
    let (head, rest) = text.split_once(':')?;
    Some(match head.split_once('=') {
        Some((name, kind)) => (Some(name.trim_end()), kind.trim_start(), rest),
        None => (None, head, rest),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::text::tests::jumbles;

    fn spec(text: &str) -> Result<Parsed, String> {
        let defaults = Options {
            timeout: Duration::from_secs(10),
            grace: Duration::from_secs(7),
            ..Options::default()
        };
        parse(text, &Rc::default(), defaults)
    }

    fn name(text: &str) -> Result<String, String> {
        spec(text).map(|spec| spec.name)
    }

    #[test]
    fn a_name_defaults_to_the_driver_or_the_kind() {
        assert_eq!(name("dra:gpu.example.com").unwrap(), "gpu.example.com");
        assert_eq!(name("dra:a,timeout=1s").unwrap(), "a");
        assert_eq!(name("grpc::80,service=a").unwrap(), "grpc");
        assert_eq!(name("http://web/a?b=c,d=e").unwrap(), "http");
        assert_eq!(name("disk=csi:/a=b/csi.sock").unwrap(), "disk");
        assert_eq!(name("plugins:").unwrap(), "plugins");
        assert_eq!(name("plugins:require=a,exclude=b*").unwrap(), "plugins");
    }

    #[test]
    fn a_checks_own_options_beat_the_flags() {
        let options = spec("grpc::80,timeout=2,service=a,busy-grace=1m")
            .unwrap()
            .options;
        let seconds = [options.timeout, options.grace, options.busy_grace].map(|d| d.as_secs());
        assert_eq!(seconds, [2, 7, 60]);
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, words) in [
            ("cis:/a", "unknown kind \"cis\"; did you mean \"csi\"?"),
            ("grpc::80,servise=a", "did you mean \"service\"?"),
            ("dra:a,timout=1s", "did you mean \"timeout\"?"),
            ("dra:a,timeout=0", "above zero"),
            ("dra:a,grace=soon", "grace should be a duration"),
            ("status-file:/a", "--node-name"),
            ("device:/a,resource=a.io/b", "--pod-resources"),
            ("plugins:gpu", "require=NAME"),
        ] {
            let error = name(text).unwrap_err();
            assert!(error.contains(words), "{text}: {error}");
        }
    }

    #[test]
    fn whatever_is_accepted_has_a_usable_name() {
        let pieces = &[
            "dra:", "grpc:", "http://", "plugins:", "csi:", "a", "=", ",", ":80", "/", "é", "\n",
            "service", "*",
        ];
        for text in jumbles(pieces) {
            if let Ok(name) = name(&text) {
                assert!(!name.is_empty() && !name.contains(['/', '\n']), "{text}");
            }
        }
    }
}

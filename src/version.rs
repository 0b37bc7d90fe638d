//! Which build of plugprobe this is, and how Kubernetes writes its own version.

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub const FEATURES: &str = if cfg!(feature = "cluster") {
    "default,cluster"
} else {
    "default"
};

/// The minor version in `1.34` or `v1.34.3-eks-1`.
pub fn kubernetes_minor(version: &str) -> Option<u32> {
    let rest = version
        .trim_ascii()
        .trim_start_matches('v')
        .strip_prefix("1.")?;
    rest.split(|letter: char| !letter.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

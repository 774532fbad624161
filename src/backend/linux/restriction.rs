//! Identifies the host setting that prevents a box from starting, for a failed run and for
//! `doctor`.

use crate::plan::wsl;
use std::path::Path;

/// The AppArmor profiles of Docker, Podman, containerd and CRI-O.
const CONTAINER_PROFILES: [&str; 4] =
    ["docker-default", "containers-default", "cri-containerd", "crio-default"];
const APPARMOR_SYSCTL: &str = "kernel.apparmor_restrict_unprivileged_userns";
/// The sysctls that forbid user namespaces when 0, each with a value that allows them.
const SYSCTLS: [(&str, u32); 2] =
    [("user.max_user_namespaces", 15000), ("kernel.unprivileged_userns_clone", 1)];

/// What the kernel refused.
#[derive(Clone, Copy, PartialEq)]
pub enum Refused {
    NewNamespace,
    /// A call that the capabilities in the new namespace should have allowed.
    Privilege,
    Proc,
}

#[derive(Debug, PartialEq)]
pub enum Restriction {
    Wsl1,
    Sysctl(&'static str, u32),
    NamespaceLimit,
    Resources,
    OuterBox,
    /// Ubuntu's: only a program with a profile has capabilities in a user namespace.
    AppArmor,
    ContainerAppArmor,
    ContainerSeccomp,
    /// With the paths that are covered.
    MaskedProc(Vec<String>),
    Kernel,
}

impl Restriction {
    pub fn behind(refused: Refused, errno: Option<i32>) -> Self {
        let creating = refused == Refused::NewNamespace;
        let filtered = read("/proc/self/status").contains("Seccomp:\t2");
        let label = read("/proc/self/attr/current");
        let off = SYSCTLS.into_iter().find(|(name, _)| creating && sysctl(name) == "0");
        if wsl::Version::of_host() == Some(wsl::Version::One) {
            Self::Wsl1
        } else if let Some((name, value)) = off {
            Self::Sysctl(name, value)
        } else if errno == Some(libc::ENOSPC) {
            Self::NamespaceLimit
        } else if matches!(errno, Some(libc::EAGAIN | libc::ENOMEM | libc::EMFILE)) {
            Self::Resources
        } else if refused == Refused::Proc && errno != Some(libc::EACCES) {
            Self::MaskedProc(masks(&read("/proc/self/mountinfo")))
        } else if std::env::var_os("BOXRUN").is_some() {
            Self::OuterBox
        } else if creating && filtered && errno != Some(libc::EACCES) {
            // A container on Ubuntu sees the sysctl too. But AppArmor either lets the namespace
            // be made or answers EACCES, and a filter answers EPERM or ENOSYS.
            Self::ContainerSeccomp
        } else if CONTAINER_PROFILES.iter().any(|profile| label.starts_with(profile)) {
            Self::ContainerAppArmor
        } else if sysctl(APPARMOR_SYSCTL) == "1" {
            Self::AppArmor
        } else if filtered {
            Self::ContainerSeccomp
        } else {
            Self::Kernel
        }
    }

    /// For `doctor --json`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Wsl1 => "wsl1",
            Self::Sysctl(..) => "sysctl",
            Self::NamespaceLimit => "namespace-limit",
            Self::Resources => "resources",
            Self::OuterBox => "outer-box",
            Self::AppArmor => "apparmor",
            Self::ContainerAppArmor => "container-apparmor",
            Self::ContainerSeccomp => "container-seccomp",
            Self::MaskedProc(_) => "masked-proc",
            Self::Kernel => "kernel",
        }
    }

    /// The cause, then the fix.
    pub fn hints(&self) -> Vec<String> {
        let container = |cause: &str, option: &str| {
            vec![cause.into(), format!("start the container with --security-opt {option}")]
        };
        let line = |text: &str| vec![text.into()];
        match self {
            Self::Wsl1 => vec![wsl::WSL1_CAUSE.into(), wsl::WSL1_FIX.into()],
            Self::Sysctl(name, value) => vec![
                format!("the sysctl {name} forbids user namespaces"),
                format!("as root, run: sysctl -w {name}={value}"),
                "to keep it after a restart, put the same setting in /etc/sysctl.d/".into(),
            ],
            Self::NamespaceLimit => {
                line("a limit on namespaces has been reached; raise it under /proc/sys/user/")
            }
            Self::Resources => {
                line("the machine is short of processes, descriptors or memory; check `ulimit -a`")
            }
            Self::OuterBox => {
                line("this is already a box; set process.nested = true in the outer one")
            }
            Self::AppArmor => apparmor_hints(),
            Self::ContainerAppArmor => {
                container("the container's AppArmor profile forbids mounts", "apparmor=unconfined")
            }
            Self::ContainerSeccomp => container(
                "a seccomp filter forbids this, as a container's does by default",
                "seccomp=unconfined",
            ),
            Self::MaskedProc(paths) => {
                let parts = if paths.is_empty() { "parts of /proc" } else { &paths.join(", ") };
                let cause = format!("the kernel refuses one while a container masks {parts}");
                container(&cause, "systempaths=unconfined (Podman: unmask=ALL)")
            }
            Self::Kernel => {
                line("boxrun needs a kernel with CONFIG_USER_NS, and cannot run in a chroot")
            }
        }
    }
}

fn apparmor_hints() -> Vec<String> {
    let mut hints =
        vec!["AppArmor keeps user namespaces from programs that have no profile".into()];
    match apparmor_profile(&std::env::current_exe().unwrap_or_default()) {
        Some(profile) => {
            hints.push("save this as /etc/apparmor.d/boxrun:".into());
            hints.extend(profile.iter().map(|line| format!("  {line}")));
            hints.push("then run: sudo apparmor_parser -r /etc/apparmor.d/boxrun".into());
        }
        None => hints.push(
            "a profile cannot safely name boxrun's path; \
             install it in /usr/local/bin, and run `boxrun doctor` for the profile"
                .into(),
        ),
    }
    hints
}

/// `None` if the path has a character that AppArmor could take for a pattern or for syntax.
fn apparmor_profile(program: &Path) -> Option<[String; 4]> {
    let plain = |c: char| c.is_alphanumeric() || "/._- ".contains(c);
    let path = program.to_str().filter(|path| path.starts_with('/') && path.chars().all(plain))?;
    Some([
        "abi <abi/4.0>,".into(),
        format!("profile boxrun \"{path}\" flags=(unconfined) {{"),
        "  userns,".into(),
        "}".into(),
    ])
}

/// The first few mounts that cover a part of /proc. The kernel does not mind binfmt_misc.
fn masks(mountinfo: &str) -> Vec<String> {
    let points = mountinfo.lines().filter_map(|line| line.split(' ').nth(4));
    let covers = |point: &&str| point.starts_with("/proc/") && !point.ends_with("/binfmt_misc");
    points.filter(covers).take(4).map(String::from).collect()
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into()
}

fn sysctl(name: &str) -> String {
    read(&format!("/proc/sys/{}", name.replace('.', "/"))).trim().into()
}

#[cfg(test)]
mod tests {
    use super::apparmor_profile;

    #[test]
    fn no_path_becomes_a_pattern_or_a_rule_of_apparmor() {
        assert!(apparmor_profile("/home/a b/.cargo/bin/boxrun".as_ref()).is_some());
        for path in ["/a/*", "/a\" {", "/{a,b}", "/a\n", "/@{HOME}", "/a\\", "/[a]", "/?", ""] {
            assert!(apparmor_profile(path.as_ref()).is_none(), "{path}");
        }
    }
}

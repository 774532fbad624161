//! Gives up capabilities, and puts Landlock behind the mounts as a second layer.

use crate::plan::Mounts;
use crate::plan::enclosure::Capabilities;
use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use nix::sys::prctl;
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use std::io;
use std::os::fd::AsFd;

const READ: BitFlags<AccessFs> = make_bitflags!(AccessFs::{ReadFile | ReadDir});
const WRITE_FILE: BitFlags<AccessFs> = make_bitflags!(AccessFs::{WriteFile | Truncate});

/// What is not in the bounding set, not even uid 0 regains at exec.
pub fn bound(Capabilities { kept, .. }: Capabilities) -> io::Result<()> {
    for capability in each(CapabilitySet::from_bits_retain(!kept.bits())) {
        match thread::remove_capability_from_bounding_set(capability) {
            Err(rustix::io::Errno::INVAL) if capability.bits() > 1 => break,
            result => result?,
        }
    }
    Ok(())
}

pub fn drop_privileges(Capabilities { kept, ambient }: Capabilities) -> io::Result<()> {
    let permitted = thread::capabilities(None)?.permitted & kept;
    // No capability is ambient unless it is inheritable.
    let inheritable = if ambient { permitted } else { CapabilitySet::empty() };
    thread::set_capabilities(
        None,
        CapabilitySets { effective: permitted, permitted, inheritable },
    )?;
    each(inheritable).try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))?;
    Ok(prctl::set_no_new_privs()?)
}

/// By number, so that capabilities newer than this program count too.
fn each(set: CapabilitySet) -> impl Iterator<Item = CapabilitySet> {
    let all = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    all.filter(move |&one| set.contains(one))
}

/// Whether Landlock's file rules are usable. Its first version forbids moving files between folders.
fn has_file_rules() -> bool {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::Refer)
        .is_ok()
}

/// Applies as much as this kernel offers. Only `programs.enforce` cannot do without.
pub fn landlock(tree: &Mounts, nested: bool) -> io::Result<()> {
    // A process under file rules cannot mount.
    let file_rules = !nested && has_file_rules();
    if tree.executable.is_some() && !file_rules {
        return Err(io::Error::other("programs.enforce needs Landlock, which this kernel lacks"));
    }
    let handled = AccessFs::from_all(ABI::V3);
    let create = || -> Result<RulesetCreated, RulesetError> {
        let scoped = Ruleset::default().scope(Scope::AbstractUnixSocket | Scope::Signal)?;
        if file_rules { scoped.handle_access(handled)?.create() } else { scoped.create() }
    };
    let mut rules = create().map_err(io::Error::other)?;
    if file_rules {
        let root = ["/".into()];
        let write = handled & !(AccessFs::Execute | AccessFs::MakeBlock | AccessFs::MakeChar);
        let executable = tree.executable.as_deref().unwrap_or(&root);
        for (paths, access) in
            [(&root[..], READ), (&tree.writable, write), (executable, AccessFs::Execute.into())]
        {
            for path in paths {
                allow(
                    &mut rules,
                    fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?,
                    access,
                )?;
            }
        }
        allow_streams(&mut rules)?;
    }
    rules.restrict_self().map(drop).map_err(io::Error::other)
}

/// Lets /dev/stdout and the like be opened again, but only in the direction they were given.
fn allow_streams(rules: &mut RulesetCreated) -> io::Result<()> {
    for stream in [stdin(), stdout(), stderr()] {
        if FileType::from_raw_mode(fs::fstat(stream)?.st_mode) == FileType::Socket {
            continue;
        }
        let access = match fs::fcntl_getfl(stream)? & OFlags::RWMODE {
            OFlags::WRONLY => WRITE_FILE,
            OFlags::RDWR => WRITE_FILE | AccessFs::ReadFile,
            _ => AccessFs::ReadFile.into(),
        };
        // Pipes and memory files take no rule, and need none.
        let _ = allow(rules, stream, access);
    }
    Ok(())
}

fn allow(
    rules: &mut RulesetCreated,
    file: impl AsFd,
    access: BitFlags<AccessFs>,
) -> io::Result<()> {
    rules.add_rule(PathBeneath::new(file, access)).map(drop).map_err(io::Error::other)
}

//! The making of a plan, step by step.

use super::draft::Draft;
use super::home::{self, Home};
use super::inventory::Inventory;
use super::isolation::{Isolation, Limits};
use super::launch::{Launch, Variable};
use super::linux::layers::Layers;
use super::linux::{self, Linux};
use super::macos::Macos;
use super::output::Plan;
use super::platform::{EnforcementInputs, Platform};
use super::programs::{Allowlist, not_allowed};
use super::request::Request;
use super::restrict::{self, BeforeReading, Restricted};
use super::secrets::{self, Secrets};
use super::{agents, clients, command, environment, git, grants, network, switches};
use crate::config::{self, HostPaths, ResolvedPolicy, Target, imported_rules};
use crate::policy::Policy;
use crate::policy::value::ImageSpec;
use crate::system::{self, Root};
use anyhow::{Result, bail};
use boxrun_sandbox::Ids;
use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

/// The only place where planning looks at the target.
fn platform_for(target: Target) -> &'static dyn Platform {
    match target {
        Target::Linux => &Linux,
        Target::Macos => &Macos,
    }
}

/// The finished mount tree and all that was decided along with it. [`build`] turns this into a
/// plan, and `PolicyQuery` answers from it, so `explain` and enforcement agree.
pub struct Layout<'a> {
    pub platform: &'static dyn Platform,
    pub draft: Draft<'a>,
    pub programs: Allowlist,
    pub restricted: Restricted,
    pub argv: Vec<OsString>,
    pub environment: Vec<Variable>,
    pub home: Home,
    pub secrets: Secrets,
    layers: Option<Layers>,
}

/// The first half of planning: decides what the box can see, write and run.
pub fn lay_out<'a>(
    host_paths: &'a HostPaths,
    resolved: &'a ResolvedPolicy,
    request: &Request,
    before_reading: BeforeReading,
) -> Result<Layout<'a>> {
    host_paths.check_project()?;
    let platform = platform_for(host_paths.target);
    let layers = platform.review_layers(host_paths, *resolved.policy.workspace);
    let mut draft = Draft::new(host_paths, resolved, Isolation::of(host_paths, &resolved.policy));
    draft.carried = request.carried.clone();
    let assumed = || Arc::new(Root::assumed(&resolved.policy));
    draft.system =
        resolved.policy.has_own_system().then(|| request.system.clone().unwrap_or_else(assumed));
    if let Some((note, record)) = imported_rules::notice(resolved, host_paths) {
        draft.notes.push(note);
        draft.records.push(record);
    }

    // 1. Files: the system, the project, the policy's grants and the box's home.
    draft.system.as_ref().map_or(Ok(()), |_| system::check_target(host_paths.target))?;
    platform.check_support(&mut draft)?;
    platform.show_system(&mut draft);
    switches::show_gpu(&mut draft, platform)?;
    grants::show(&mut draft, platform)?;
    restrict::grant_git_dir(&mut draft);
    let mut home = home::show(&mut draft, platform)?;

    // 2. The allowed programs, and the command.
    let mut programs = Allowlist::new(&mut draft);
    platform.show_bin_folders(&mut draft, &mut programs);
    programs.show_allowed(&mut draft)?;
    let shell = command::shell(&mut draft);
    let mut argv = command::argv(&mut draft, request, &shell);
    programs.allow_command(&mut draft, &argv[0], request)?;
    platform.mask_windows_drives(&mut draft);

    // 3. The certificates and settings that those programs need.
    let for_clients = clients::provide(&mut draft, platform);
    platform.write_system_files(&mut draft, &shell, &argv[0]);
    platform.warn_if_weakened(&mut draft);
    agents::set_variables(&mut draft, platform, &argv[0]);
    agents::briefing::provide(&mut draft, platform, &mut home, &mut argv);
    let runs_agent = request.runs_profile_command(&resolved.policy);
    draft.variables.extend(runs_agent.then(|| ("BOXRUN_AGENT", "1".into())));

    // 4. The hide and protect rules. They come after every grant, so that they override them all.
    grants::guard_boxrun_folders(&mut draft, platform)?;
    let mut restricted =
        restrict::apply(&mut draft, platform, &home, layers.as_ref(), before_reading)?;

    // 5. Sockets and the keychain. The built-in rules hide these, so they are added afterwards.
    switches::sockets::pass(&mut draft, platform, &mut restricted)?;
    platform.open_keychain(&mut draft, &mut restricted)?;

    // 6. What depends on the finished tree: git's settings, the environment, and mount points.
    git::configure(&mut draft, platform, &mut restricted);
    platform.provide_git_wrapper(&mut draft, &programs, &restricted);
    let mut environment = environment::build(&mut draft, platform, &programs, &shell, for_clients);
    let secrets = secrets::decide(&mut draft, &mut home, &mut environment)?;
    home.finish(&draft);
    Ok(Layout { platform, draft, programs, restricted, argv, environment, home, secrets, layers })
}

/// Lays the box out, checks that its command can start, and works out how to enforce it all.
pub fn build(
    host_paths: &HostPaths,
    resolved: &ResolvedPolicy,
    request: &Request,
    before_reading: BeforeReading,
) -> Result<Plan> {
    let Layout {
        platform,
        mut draft,
        programs,
        mut restricted,
        mut argv,
        mut environment,
        home,
        secrets,
        layers,
    } = lay_out(host_paths, resolved, request, before_reading)?;
    if *resolved.policy.image == ImageSpec::Project && resolved.environment.is_none() {
        bail!(config::environment::missing());
    }

    // 7. What the supervisor must watch on the host while the box runs.
    let layer_placeholders =
        layers.iter().flat_map(|it| it.mark_host_readonly(&mut restricted)).collect();
    let Restricted { found, scanner, .. } = &restricted;
    restricted.has_writable_protected_paths =
        found.to_watch.iter().any(|folder| scanner.granted.is_writable(folder.as_ref()));

    // 8. The final command line, and the certificates that its clients must trust.
    let certificates = secrets::provide_certificates(
        &mut draft,
        platform,
        (&secrets, &programs),
        &mut environment,
    )?;
    agents::turn_off_own_sandbox(&mut draft, platform, &mut argv)?;
    let enforce = *resolved.policy.enforce;
    let executable = enforce.then(|| platform.executables(&mut draft, &programs)).transpose()?;
    let program = argv[0].clone();
    request.setup.iter().try_for_each(|setup| linux::setup::show(&mut draft, setup))?;
    let launch = Launch {
        argv: command::after_install(argv, request, &host_paths.project),
        environment: [environment, request.variables.clone()].concat(),
        cwd: host_paths.working_directory().into(),
    };
    let is_in_layer = |path: &Path| layers.iter().any(|it| it.has(path));
    command::check(&mut draft, &launch, is_in_layer, &programs)?;

    // 9. Enforcement: the network's rules, and mounts or a Seatbelt profile.
    let network = network::build(&mut draft);
    let inputs = EnforcementInputs {
        request,
        restricted: &restricted,
        network: &network,
        layers,
        executable,
    };
    let enforcement = platform.enforcement(&mut draft, inputs)?;

    let inventory = inventory(&mut draft, &programs, request, launch.environment.clone());
    let Draft { isolation, folders, records, notes, .. } = draft;
    Ok(Plan {
        isolation,
        enforcement,
        launch,
        program,
        inventory,
        home,
        network,
        secrets,
        certificates,
        folders,
        records,
        restricted,
        layer_placeholders,
        notes,
    })
}

/// Takes the draft's mount tree.
pub fn inventory(
    draft: &mut Draft,
    programs: &Allowlist,
    request: &Request,
    environment: Vec<Variable>,
) -> Inventory {
    Inventory {
        mount_tree: std::mem::take(&mut draft.mount_tree),
        environment,
        programs: programs.names.keys().cloned().collect(),
        host_folders: programs.search.iter().map(|folder| folder.real.clone()).collect(),
        not_allowed: not_allowed(draft),
        is_enforced: *draft.policy.enforce,
        runs_agent: request.runs_profile_command(draft.policy),
        probed_hosts: agents::probed_hosts(draft.policy),
    }
}

impl Isolation {
    /// Reads nothing from the host, so it is cheap to call without making a plan.
    pub fn of(host_paths: &HostPaths, policy: &Policy) -> Self {
        let outside = Ids { uid: host_paths.account.uid, gid: host_paths.account.gid };
        Self {
            target: host_paths.target,
            outside,
            inside: platform_for(host_paths.target).ids_inside(outside, *policy.user),
            network: *policy.network,
            nested: *policy.nested,
            limits: Limits::of(policy),
        }
    }
}

"""The guests, and the tests that each one runs.

Emulation makes a test many times slower, so these are the tests that lean on the kernel
most. Each entry is one of libtest's filters.
"""

from dataclasses import dataclass

from guest import AMD64, ARM64, Architecture

LEFT_OUT = [
    # The property tests run hundreds of commands each.
    "::agrees::",
    # A guest has no npm, pip or cargo.
    "network::host_groups::a_box_is_given_the_users_mirrors",
    "network::host_groups::the_real_package_managers",
]
SUBJECTS = ["containment::", "git::", "network::", "undo::", *(f"--skip={it}" for it in LEFT_OUT)]
# Limits, and what depends on Landlock's version.
FEATURES = [
    "containment::limits::",
    "containment::privileges::landlock",
    "containment::privileges::a_file_given_as_input",
    "network::modes::hosts_abstract_sockets",
    "cli::doctor::it_names_what_this_kernel_lacks",
]
# The seccomp listener, the network filter, overlayfs and keys.
SAMPLE = [
    "git::everyday::git_works_in_a_repository",
    "git::checkouts::harmless_settings",
    "network::rules::an_exact_name",
    "undo::host_edits::what_the_user_edits",
    "system::layer::a_file_of_the_hosts_can_be_changed",
    "system::images::an_image_with_the_most_layers",
    "secrets::swapping::the_server_gets_the_key",
]
MORE = [
    "review::basics::the_project_is_untouched",
    "system::layer::installs_last",
    "system::images::the_box_sees_the_layers_merged",
    "secrets::swapping::it_works_in_an_image",
    "programs::allowlist::enforce",
]
# The seccomp filter differs most between architectures.
CONTAINMENT_CORE = ["containment::namespaces::", "containment::privileges::", "containment::seccomp::"]
NO_LISTENER = [
    "git::everyday::git_works_in_a_repository",
    "undo::host_edits::with_no_listener",
    "system::layer::with_no_listener",
]


@dataclass(frozen=True)
class Guest:
    name: str
    series: str
    architecture: Architecture
    filters: list[str]
    # As on WSL2: the cgroups are v1, and the one seccomp listener that a process may have is taken.
    is_restricted: bool = False


GUESTS = [
    Guest("6.1", "6.1", AMD64, [*SUBJECTS, *FEATURES, *SAMPLE, *MORE]),
    Guest("6.12", "6.12", AMD64, [*SUBJECTS, *FEATURES, *SAMPLE]),
    Guest("arm64", "6.1", ARM64, [*CONTAINMENT_CORE, *FEATURES, *SAMPLE]),
    Guest("restricted", "6.1", AMD64, [*FEATURES, *NO_LISTENER], is_restricted=True),
]

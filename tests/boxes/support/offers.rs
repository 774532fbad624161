//! What this machine offers that an older or a more restricted one does not.
//!
//! The answers come from the kernel and from git, never from boxrun: a bug in its own detection
//! must fail a test, and not turn one off.

use std::io::Write;
use std::process::Command;
use std::sync::LazyLock;

/// The `PATH` of a world's user who needs the machine's newest git.
pub const NEWEST_GIT: &str = "/opt/harness/bin:/usr/local/bin:/usr/bin:/bin";

/// If this variable is set, a test fails where it would have noted what it could not check.
const DEMAND_ALL: &str = "BOXRUN_TEST_DEMAND_ALL";

#[derive(Clone, Copy)]
pub enum Feature {
    LandlockScopes,
    Listener,
    Reftable,
}

impl Feature {
    /// Whether the machine has it. If not, the running test is noted as incomplete.
    #[must_use]
    #[track_caller]
    pub fn is_offered(self) -> bool {
        let (is_offered, name) = match self {
            Self::LandlockScopes => (landlock_abi() >= 6, "Landlock ABI 6 (Linux 6.12)"),
            Self::Listener => (has_listener(), "a seccomp listener"),
            Self::Reftable => (git_version() >= (2, 45), "git 2.45, for reftable"),
        };
        if !is_offered {
            note_unchecked(name);
        }
        is_offered
    }
}

/// Ends the running test, with a note, if the machine lacks this [`Feature`].
macro_rules! require {
    ($feature:ident) => {
        if !$crate::support::Feature::$feature.is_offered() {
            return;
        }
    };
}
pub(crate) use require;

/// Says that the running test leaves something out for lack of `what`.
#[track_caller]
pub fn note_unchecked(what: &str) {
    assert!(std::env::var_os(DEMAND_ALL).is_none(), "{DEMAND_ALL} is set, and this needs {what}");
    let thread = std::thread::current();
    let note =
        format!("not checked: {} needs {what} to check everything\n", thread.name().unwrap());
    // libtest captures `eprintln!`, and drops it if the test passes.
    std::io::stderr().write_all(note.as_bytes()).unwrap();
}

/// The version of Landlock's ABI, or 0 without Landlock.
pub fn landlock_abi() -> u32 {
    static ABI: LazyLock<u32> = LazyLock::new(|| ask_kernel("landlock").parse().unwrap());
    *ABI
}

pub fn has_listener() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| ask_kernel("listener").parse().unwrap());
    *ANSWER
}

pub(super) fn tmpfs_has_xattrs() -> bool {
    static ANSWER: LazyLock<bool> = LazyLock::new(|| ask_kernel("xattrs").parse().unwrap());
    *ANSWER
}

fn ask_kernel(question: &str) -> String {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/kernel_offers.py");
    ask(&["python3", fixture, question])
}

fn git_version() -> (u32, u32) {
    static VERSION: LazyLock<(u32, u32)> = LazyLock::new(|| {
        let answer = ask(&["git", "--version"]);
        let mut numbers = answer.split([' ', '.']).filter_map(|word| word.parse().ok());
        numbers.next().zip(numbers.next()).expect("git's version")
    });
    *VERSION
}

fn ask(argv: &[&str]) -> String {
    let mut command = Command::new(argv[0]);
    let output = command.args(&argv[1..]).env_clear().env("PATH", NEWEST_GIT).output().unwrap();
    assert!(output.status.success(), "{argv:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

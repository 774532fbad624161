//! Runs `kubectl` against one context and namespace, and reads its answer.

use super::cluster::Cluster;
use super::refusal;
use super::untrusted::{list, quote};
use crate::failure::Failure;
use serde_json::Value;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

/// For each of kubectl's output streams.
const MOST_BYTES: u64 = 8 << 20;

pub struct Kubectl {
    program: PathBuf,
    search_path: Option<OsString>,
    pub(super) cluster: Cluster,
}

pub struct Answer {
    /// The objects that kubectl printed.
    pub objects: Vec<Value>,
    /// The API server's warnings.
    pub warnings: Vec<String>,
}

impl Kubectl {
    pub fn new(program: PathBuf, cluster: Cluster) -> Self {
        Self { program, search_path: None, cluster }
    }

    /// Sets kubectl's `PATH`. It runs the login plugins that its config names, and a box must not
    /// be able to supply those.
    pub fn with_search_path(self, path: OsString) -> Self {
        Self { search_path: Some(path), ..self }
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.current_dir("/").envs(self.search_path.iter().map(|path| ("PATH", path)));
        command.arg(format!("--context={}", self.cluster.context));
        command.arg(format!("--namespace={}", self.cluster.namespace));
        command
    }

    /// `None` if there is no such object.
    pub(super) fn get(&self, kind: &str, name: &str) -> Result<Option<Value>, Failure> {
        let arguments = ["get", kind, name, "--ignore-not-found"];
        Ok(self.ask(&format!("read {kind}/{name}"), &arguments, None)?.objects.pop())
    }

    pub(super) fn list(&self, kind: &str, selector: &str) -> Result<Vec<Value>, Failure> {
        let answer = self.ask(&format!("list {kind}"), &["get", kind, selector], None)?;
        Ok(answer.objects.iter().flat_map(|it| list(&it["items"])).cloned().collect())
    }

    /// Like [`Self::call`], for a command that can print JSON.
    pub(super) fn ask(
        &self,
        purpose: &str,
        arguments: &[&str],
        input: Option<&Value>,
    ) -> Result<Answer, Failure> {
        let output = self.call(purpose, &[arguments, &["--output=json"]].concat(), input)?;
        let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        let objects = objects.collect::<Result<_, _>>().map_err(|error| {
            self.cannot(purpose, &format!("kubectl's answer is not JSON: {error}"))
                .hint(format!("check that {} is kubectl", self.program.display()))
        })?;
        let said = String::from_utf8_lossy(&output.stderr);
        let warnings = said.lines().filter_map(|line| line.strip_prefix("Warning: "));
        Ok(Answer { objects, warnings: warnings.take(4).map(quote).collect() })
    }

    /// The output of a command that succeeded. `purpose` completes "cannot ..." in an error.
    pub(super) fn call(
        &self,
        purpose: &str,
        arguments: &[&str],
        input: Option<&Value>,
    ) -> Result<Output, Failure> {
        let mut command = self.command();
        command.arg("--request-timeout=15s").args(arguments);
        let output = capture(command, input.map(Value::to_string)).map_err(|error| {
            self.cannot(purpose, &format!("{}: {error}", self.program.display()))
                .hint("check that `kubectl version` works")
        })?;
        if output.status.success() {
            return Ok(output);
        }
        let cause = match complaint(&String::from_utf8_lossy(&output.stderr)) {
            said if said.is_empty() => format!("kubectl ended with {}", output.status),
            said => said,
        };
        Err(self.cannot(purpose, &quote(&cause)).hint(refusal::fix(&cause, &self.cluster)))
    }

    fn cannot(&self, purpose: &str, cause: &str) -> Failure {
        Failure::new(format!("cannot {purpose} in {}: {cause}", self.cluster))
    }
}

/// As `Command::output`, with input, and with a bound on what is kept.
fn capture(mut command: Command, input: Option<String>) -> io::Result<Output> {
    command.stdin(if input.is_some() { Stdio::piped() } else { Stdio::null() });
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let streams = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new;
        if let Some((mut stdin, input)) = stdin.zip(input) {
            // If kubectl ends without reading, its status and message say why.
            thread().spawn_scoped(scope, move || _ = stdin.write_all(input.as_bytes()))?;
        }
        let stderr = thread().spawn_scoped(scope, || read_bounded(stderr))?;
        let stdout = read_bounded(stdout);
        let stderr = stderr.join().map_err(|_| io::Error::other("cannot read its errors"))?;
        io::Result::Ok((stdout?, stderr?))
    });
    let status = child.wait()?;
    streams.map(|(stdout, stderr)| Output { status, stdout, stderr })
}

fn read_bounded(stream: Option<impl Read>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        stream.take(MOST_BYTES).read_to_end(&mut bytes)?;
    }
    match (bytes.len() as u64) < MOST_BYTES {
        true => Ok(bytes),
        false => Err(io::Error::other("its answer is too long")),
    }
}

/// kubectl's error, without its warnings, and without log lines such as `E0131 09:30:00 ...`.
fn complaint(stderr: &str) -> String {
    let is_log = |line: &str| match line.as_bytes() {
        [b'I' | b'W' | b'E', a, b, c, d, b' ', ..] => {
            [a, b, c, d].iter().all(|it| it.is_ascii_digit())
        }
        _ => false,
    };
    let lines = stderr.lines().filter(|line| !is_log(line) && !line.starts_with("Warning: "));
    let said = lines.collect::<Vec<_>>().join(" ");
    said.trim().trim_start_matches("error: ").replace("error when creating \"STDIN\": ", "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_leaves_out_logs_and_warnings() {
        let stderr = "E0131 09:30:00.1 7 memcache.go:265] retry\nWarning: old\nerror: no route\n";
        assert_eq!(complaint(stderr), "no route");
    }

    #[test]
    fn an_endless_answer_is_an_error() {
        let error = capture(Command::new("yes"), None).unwrap_err();
        assert_eq!(error.to_string(), "its answer is too long");
        assert_eq!(capture(Command::new("cat"), Some("{}".into())).unwrap().stdout, b"{}");
    }
}

//! A Job's life: it is created, entered any number of times, and deleted.

use super::kubectl::Kubectl;
use super::manifest::{self, BOX_CONTAINER, JobSpec, RUN_LABEL, job_name};
use super::settings::Settings;
use super::state::{self, State};
use super::untrusted::text;
use crate::failure::{Failure, Message};
use serde_json::Value;
use std::process::Command;
use std::time::{Duration, Instant};

/// How long a start may take before the user is told of it.
const QUIET_START: Duration = Duration::from_secs(10);
/// How long the cluster may fail to answer while a pod starts.
const LONGEST_OUTAGE: Duration = Duration::from_secs(60);

pub enum Pod {
    /// The command that runs `boxrun remote serve` in the pod. Its streams are the caller's to set.
    Running(Command),
    /// It is pending or restarting: ask again later.
    NotReady(Message),
    /// It will never come back.
    Gone(Message),
}

impl Kubectl {
    /// The Job, for showing. With `spec.image` this needs no cluster, and then has the defaults for
    /// what the ConfigMap could set. [`Self::create`] never goes on without the ConfigMap's answer.
    pub fn manifest(&self, spec: &JobSpec) -> Result<Value, Failure> {
        let config_map = match self.config_map() {
            Err(_) if spec.image.is_some() => Value::Null,
            outcome => outcome?,
        };
        manifest::job(spec, &Settings::new(&config_map, spec.image, &self.cluster)?, &self.cluster)
    }

    /// Creates the Job, and waits until its pod runs. `note` gets each reason for a delay once. If
    /// the pod cannot come to run, the Job is deleted.
    pub fn create(&self, spec: &JobSpec, note: &dyn Fn(&Message)) -> Result<(), Failure> {
        let name = job_name(spec.run)?;
        self.require_access()?;
        let job = manifest::job(spec, &self.settings(spec.image)?, &self.cluster)?;
        if let Err(failure) = self.call("create a Job", &["create", "--filename=-"], Some(&job)) {
            // The Job exists after all if only the answer was lost. Otherwise this does nothing.
            if !failure.message.headline.contains("AlreadyExists") {
                let _ = self.delete(spec.run);
            }
            return Err(failure);
        }
        self.wait_until_running(&name, note).map_err(|failure| match self.delete(spec.run) {
            Ok(()) => failure,
            Err(_) => failure.hint(format!(
                "the Job is left over; remove it with: kubectl --context={} --namespace={} \
                 delete job {name}",
                self.cluster.context, self.cluster.namespace
            )),
        })
    }

    /// An error means that the cluster could not be asked just now.
    pub fn serve(&self, run: &str) -> Result<Pod, Failure> {
        Ok(match self.state(&job_name(run)?)? {
            State::Running(pod) => {
                let mut command = self.command();
                // A kuberc file can make --tty the default, and a terminal would garble the stream.
                command.args([
                    "exec",
                    "--stdin",
                    "--tty=false",
                    "--container",
                    BOX_CONTAINER,
                    &pod,
                ]);
                command.args(["--", "boxrun", "remote", "serve"]);
                Pod::Running(command)
            }
            State::Starting => Pod::NotReady(starting()),
            State::Waiting(message) | State::Stuck(message) => Pod::NotReady(message),
            State::Gone(message) => Pod::Gone(message),
        })
    }

    pub fn has_job(&self, run: &str) -> Result<bool, Failure> {
        Ok(self.get("jobs.batch", &job_name(run)?)?.is_some())
    }

    /// Deletes the Job, if there is one. The cluster then deletes its pod.
    pub fn delete(&self, run: &str) -> Result<(), Failure> {
        let name = job_name(run)?;
        let flags =
            ["--ignore-not-found", "--cascade=background", "--wait=false", "--interactive=false"];
        let arguments = [&["delete", "jobs.batch", &name], &flags[..]].concat();
        self.call(&format!("delete the Job {name}"), &arguments, None).map(drop)
    }

    fn wait_until_running(&self, name: &str, note: &dyn Fn(&Message)) -> Result<(), Failure> {
        let start = Instant::now();
        let (mut last_answer, mut noted) = (start, Vec::new());
        loop {
            let state = self.state(name);
            if state.is_ok() {
                last_answer = Instant::now();
            }
            let delay = match state {
                Ok(State::Running(_)) => return Ok(()),
                Ok(State::Stuck(message) | State::Gone(message)) => {
                    return Err(Failure::from(message));
                }
                Ok(State::Waiting(message)) => Some(message),
                Ok(State::Starting) => (start.elapsed() > QUIET_START).then(starting),
                Err(failure) if last_answer.elapsed() > LONGEST_OUTAGE => return Err(failure),
                Err(_) => None,
            };
            if let Some(message) = delay.filter(|it| !noted.contains(&it.headline)) {
                note(&message);
                noted.push(message.headline);
            }
            // A pod may be pending for hours, and many runs may be waiting at once.
            let pause = start.elapsed() / 10;
            std::thread::sleep(pause.clamp(Duration::from_millis(300), Duration::from_secs(5)));
        }
    }

    /// Asks no more than it must: for a pod that runs, one question.
    fn state(&self, name: &str) -> Result<State, Failure> {
        let job = || self.get("jobs.batch", name).map(Option::unwrap_or_default);
        let Some(pod) = self.list("pods", &format!("--selector={RUN_LABEL}={name}"))?.pop() else {
            let job = job()?;
            return Ok(state::of_job(&job, &self.events(&job)?, &self.cluster));
        };
        Ok(match state::of_pod(&pod, &[]) {
            State::Starting => state::of_pod(&pod, &self.events(&pod)?),
            // Only the Job knows if it has deleted its pod itself, as it does at its deadline.
            State::Gone(message) if message == state::deleted() => {
                State::Gone(state::ending(&job()?).unwrap_or(message))
            }
            state => state,
        })
    }

    fn events(&self, object: &Value) -> Result<Vec<Value>, Failure> {
        match text(&object["metadata"]["uid"]) {
            "" => Ok(Vec::new()),
            uid => self.list("events", &format!("--field-selector=involvedObject.uid={uid}")),
        }
    }
}

fn starting() -> Message {
    Message::new("the run's pod is starting; a node's first pull of the image can take minutes")
}

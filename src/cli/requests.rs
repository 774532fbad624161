//! `boxrun requests`, `approve`, `deny` and `watch`: what boxes were refused, and the user's answer.

use super::allow;
use super::options::Project;
use super::output::{self, Prompt, print_json, print_line, print_table};
use super::running::{refuse_in_box, say_unreachable};
use crate::config::HostPaths;
use crate::failure::{Failure, Message};
use crate::policy::Setting;
use crate::policy::value::{Invalid, TextValue};
use crate::policy::web_address::WebAddress;
use crate::remote::near::{Manner, RemoteRun, survey};
use crate::run::control::{self, Request, RunningBox};
use crate::run::refusals::{Kind, Waiting};
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

/// A suspended box does not answer.
const TIMEOUT: Duration = Duration::from_secs(2);
/// The callback of an earlier login may have to end first.
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
const RELIST_INTERVAL: Duration = Duration::from_secs(20);
const WATCH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct ListArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// From `boxrun requests` [default: ask about each request]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Keep it in its project's .boxrun.toml too
    #[arg(long, requires = "ids")]
    save: bool,
}

#[derive(clap::Args)]
pub struct DenyArgs {
    /// From `boxrun requests`
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
}

/// A request, with the box that has it.
pub struct Pending {
    /// What the user knows it by.
    pub id: String,
    pub from: RunningBox,
    pub waiting: Waiting,
}

/// The requests of all boxes.
pub fn pending(host_paths: &HostPaths) -> Vec<Pending> {
    pending_with(host_paths, &RemoteRun::all(host_paths, Manner::Unattended))
}

/// The requests of this machine's boxes, and of the `far` ones.
pub fn pending_with(host_paths: &HostPaths, far: &[RemoteRun]) -> Vec<Pending> {
    let here = control::running(host_paths).into_iter().map(|from| {
        let all: Vec<Waiting> =
            from.ask(host_paths, &Request::Waiting, TIMEOUT).unwrap_or_default();
        (from, all.into_iter().map(|one| (one.id.clone(), one)).collect())
    });
    let there = far.iter().zip(survey(far, RemoteRun::requests)).map(|(run, all)| {
        (run.as_running(), all.inspect_err(|error| say_unreachable(run, error)).unwrap_or_default())
    });
    let of_box = |(from, all): (RunningBox, Vec<(String, Waiting)>)| {
        all.into_iter().map(move |(id, waiting)| Pending { id, from: from.clone(), waiting })
    };
    here.chain(there).flat_map(of_box).collect()
}

fn outside(command: &str) -> Result<HostPaths> {
    refuse_in_box(command)?;
    Project::default().host_paths()
}

pub fn list(ListArgs { json }: ListArgs) -> Result<u8> {
    let host_paths = outside("requests")?;
    match pending(&host_paths) {
        all if json => print_json(&all.iter().map(Pending::json).collect()),
        all if all.is_empty() => print_line("No request is waiting."),
        all => print(&all, &host_paths),
    }
    Ok(0)
}

pub fn print(all: &[Pending], host_paths: &HostPaths) {
    let mut rows = vec![["ID", "KIND", "TARGET", "TRIES", "PROGRAM", "PROJECT"].map(String::from)];
    rows.extend(all.iter().map(|Pending { id, from, waiting: Waiting { refusal, .. } }| {
        let (kind, tries) = (refusal.kind.to_string(), refusal.count.to_string());
        let project = host_paths.show(from.entry.project.as_ref());
        [id.clone(), kind, refusal.target.clone(), tries, from.entry.program.clone(), project]
    }));
    print_table(&rows);
}

pub fn approve(ApproveArgs { ids, save }: ApproveArgs) -> Result<u8> {
    let host_paths = outside("approve")?;
    if !ids.is_empty() {
        named(&ids, &host_paths)?.iter().try_for_each(|one| one.approve(&host_paths, save))?;
        return Ok(0);
    }
    // A box could make a request just now, so none is approved unseen.
    match (pending(&host_paths), terminal()) {
        (all, _) if all.is_empty() => print_line("No request is waiting."),
        (all, Some(mut prompt)) => {
            all.iter().try_for_each(|one| one.ask(&mut prompt, &host_paths))?
        }
        (_, None) => bail!(
            Failure::new("there is no terminal to ask on, so nothing is approved")
                .hint("give a request's id, from `boxrun requests`")
        ),
    }
    Ok(0)
}

pub fn deny(DenyArgs { ids }: DenyArgs) -> Result<u8> {
    let host_paths = outside("deny")?;
    named(&ids, &host_paths)?.iter().try_for_each(|one| one.deny(&host_paths))?;
    Ok(0)
}

pub fn watch(ListArgs { json }: ListArgs) -> Result<u8> {
    let host_paths = outside("watch")?;
    let mut prompt = terminal().filter(|_| !json);
    output::say(&Message::new("waiting for requests from any box; Ctrl-C ends this"));
    let (mut seen, mut far) = (HashSet::new(), Watched::default());
    loop {
        let all = pending_with(&host_paths, far.refresh(&host_paths));
        let new = Vec::from_iter(all.iter().filter(|one| seen.insert(one.id.clone())));
        if let Some(first) = new.first().filter(|_| prompt.is_some()) {
            let notification = crate::run::notification(&first.describe(&host_paths));
            write!(io::stdout(), "{notification}").and_then(|()| io::stdout().flush())?;
        }
        for one in new {
            match &mut prompt {
                Some(prompt) => {
                    one.ask(prompt, &host_paths).unwrap_or_else(|it| _ = output::report(it))
                }
                None if json => print_line(one.json().to_string()),
                None => print_line(format!("{}  {}", one.id, one.describe(&host_paths))),
            }
        }
        std::thread::sleep(WATCH_INTERVAL);
    }
}

/// The runs on other machines, each with its link kept.
#[derive(Default)]
struct Watched {
    runs: Vec<RemoteRun>,
    listed: Option<Instant>,
}

impl Watched {
    /// A machine that is out of reach holds up all others, so it is tried again only now and then.
    fn refresh(&mut self, host_paths: &HostPaths) -> &[RemoteRun] {
        self.runs.retain(RemoteRun::is_linked);
        if self.listed.is_none_or(|time| time.elapsed() > RELIST_INTERVAL) {
            let mut new = RemoteRun::all(host_paths, Manner::Unattended);
            new.retain(|run| self.runs.iter().all(|known| known.id() != run.id()));
            self.runs.extend(new);
            self.listed = Some(Instant::now());
        }
        &self.runs
    }
}

fn terminal() -> Option<Prompt> {
    (io::stdin().is_terminal() && io::stdout().is_terminal()).then(Prompt::open).flatten()
}

/// Fails before anything is answered if an id does not name exactly one request.
fn named(ids: &[String], host_paths: &HostPaths) -> Result<Vec<Pending>, Failure> {
    let mut all = pending(host_paths);
    all.retain(|one| ids.contains(&one.id));
    match ids.iter().find(|id| all.iter().filter(|one| one.id == **id).count() != 1) {
        None => Ok(all),
        Some(id) => Err(Failure::new(format!("no request {id} is waiting"))
            .hint("`boxrun requests` lists them; a request ends with its box")),
    }
}

impl Pending {
    pub fn json(&self) -> Value {
        let (id, run, refusal) = (&self.id, &self.from.entry, &self.waiting.refusal);
        json!({
            "id": id, "run": run.run, "kind": refusal.kind, "target": refusal.target,
            "rule": refusal.rule, "source": refusal.source, "count": refusal.count,
            "time": refusal.time, "project": run.project,
        })
    }

    fn describe(&self, host_paths: &HostPaths) -> String {
        let (run, refusal) = (&self.from.entry, &self.waiting.refusal);
        let project = host_paths.show(run.project.as_ref());
        format!("{} in {project} asks for the {} {}", run.program, refusal.kind, refusal.target)
    }

    fn ask(&self, prompt: &mut Prompt, host_paths: &HostPaths) -> Result<()> {
        let hints = self.waiting.refusal.notes.clone();
        prompt.show(&Message { headline: self.describe(host_paths), hints });
        match &*prompt.ask("Allow it? [y]es, [a]lways in this project, [n]o, or Enter for later:") {
            "y" | "yes" => self.approve(host_paths, false),
            "a" | "always" => self.approve(host_paths, true),
            "n" | "no" => self.deny(host_paths),
            _ => Ok(()),
        }
    }

    fn approve(&self, host_paths: &HostPaths, save: bool) -> Result<()> {
        let its_project = save.then(|| HostPaths::find(Some(self.from.entry.project.as_ref())));
        let its_project = its_project.transpose()?;
        let host_paths = its_project.as_ref().unwrap_or(host_paths);
        if self.waiting.refusal.kind == Kind::Url && self.from.far.is_some() {
            let failure = Failure::new("boxrun opens no page for a box on another machine");
            bail!(failure.hint(format!(
                "if you trust it, open it yourself: {}",
                self.waiting.refusal.target
            )));
        }
        if self.waiting.refusal.kind == Kind::Url {
            return self.open(host_paths, save);
        }
        if self.waiting.refusal.kind == Kind::Call {
            return self.let_through(host_paths, save);
        }
        let setting = self.waiting.refusal.grant().context("no grant would lift that refusal")?;
        allow::grant(host_paths, Some(&self.from), &setting, save)
    }

    fn let_through(&self, host_paths: &HostPaths, save: bool) -> Result<()> {
        let Waiting { id, refusal } = &self.waiting;
        if save {
            let failure = Failure::new("a call is approved once, and cannot be saved");
            bail!(failure.hint("approve it without --save, or add a rule to git.push or [http]"));
        }
        self.from.ask::<()>(host_paths, &Request::Open { id: id.clone() }, TIMEOUT)?;
        print_line(format!(
            "Run {} may now make this call once: {}",
            self.from.entry.run, refusal.target
        ));
        Ok(())
    }

    /// What is saved is the page without its query, which differs at each login.
    fn open(&self, host_paths: &HostPaths, save: bool) -> Result<()> {
        let Waiting { id, refusal } = &self.waiting;
        let page = save.then(|| WebAddress::parse(&refusal.short_target())).transpose();
        let page = page.map_err(|Invalid { cause, fix }| Failure::new(cause).hint(fix))?;
        self.from.ask::<()>(host_paths, &Request::Open { id: id.clone() }, OPEN_TIMEOUT)?;
        print_line(format!("Opened {} in your browser.", refusal.short_target()));
        page.map_or(Ok(()), |page| allow::grant(host_paths, None, &Setting::Browser(page), true))
    }

    fn deny(&self, host_paths: &HostPaths) -> Result<()> {
        let Waiting { id, refusal } = &self.waiting;
        self.from.ask::<()>(host_paths, &Request::Deny { id: id.clone() }, TIMEOUT)?;
        print_line(format!(
            "Run {} will not ask for {} again.",
            self.from.entry.run, refusal.target
        ));
        Ok(())
    }
}

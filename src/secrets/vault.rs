//! The real values of one run. Those in files are read again whenever the file has changed, since
//! the host and other boxes refresh them too.

use super::key::{Key, Owner, is_secret};
use super::login::{Login, MAX_FILE};
use super::origin;
use crate::config::{HostPaths, short_digest};
use crate::discover::{WritableTrees, json_object};
use crate::failure::Failure;
use crate::os::dir::{self, Dir};
use crate::policy::secret::Secret;
use crate::policy::{Policy, Sourced};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The fields of a token endpoint's reply that are secret.
const TOKENS: [&str; 3] = ["access_token", "refresh_token", "id_token"];

/// A secret that the box has in a variable.
#[derive(Clone)]
pub struct Binding {
    pub secret: Sourced<Secret>,
    pub owner: Owner,
}

#[derive(Default)]
pub struct Vault {
    variables: Vec<Key>,
    pub logins: Vec<Login>,
    /// The keys of logins whose files are on another machine.
    lent: Vec<Key>,
    /// Tokens from a login in the box that the host's file does not have, by their slots. The file
    /// is beside the box's home, where no box can reach.
    held: PathBuf,
    locks: PathBuf,
    documents: Mutex<HashMap<PathBuf, (Stamp, Arc<Value>)>>,
}

type Stamp = (u64, u64, Option<SystemTime>);

impl Vault {
    /// Reads every variable's secret, which may run the user's commands.
    pub fn open(
        bindings: &[Binding],
        logins: &[Login],
        store: &Path,
        host_paths: &HostPaths,
        policy: &Policy,
    ) -> Result<Self, Failure> {
        let read = |Binding { secret, owner }: &Binding| {
            let real = origin::read(secret, host_paths, &WritableTrees::of(host_paths, policy))?;
            Ok(Key::new(secret.name.clone(), real, secret.hosts.clone(), *owner))
        };
        Ok(Self {
            variables: bindings.iter().map(read).collect::<Result<_, Failure>>()?,
            logins: logins.into(),
            lent: Vec::new(),
            held: store.join("held-tokens-v1.json"),
            locks: host_paths.shared_state().join("login-locks"),
            documents: Mutex::default(),
        })
    }

    /// For a run that another machine has sent. No file is read or written.
    pub fn of_carried(
        bindings: &[Binding],
        lent: &[Key],
        carried: &[Key],
    ) -> Result<Self, Failure> {
        let find = |Binding { secret, .. }: &Binding| {
            let key = carried.iter().find(|key| key.slot == secret.name).cloned();
            key.ok_or_else(|| Failure::new(format!("the secret {} was not sent", secret.name)))
        };
        Ok(Self {
            variables: bindings.iter().map(find).collect::<Result<_, _>>()?,
            lent: lent.into(),
            ..Self::default()
        })
    }

    /// The box's variables, each with its placeholder.
    pub fn placeholders(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.iter().map(|key| (&*key.slot, &*key.placeholder))
    }

    /// All that the box has placeholders for.
    pub fn keys(&self) -> Vec<Key> {
        let logins = self.logins.iter().filter(|login| login.is_outside);
        self.variables
            .iter()
            .chain(&self.lent)
            .cloned()
            .chain(logins.flat_map(|login| self.keys_of(login)))
            .collect()
    }

    pub fn keys_of(&self, login: &Login) -> Vec<Key> {
        let mut values = BTreeMap::from_iter(login.values_in(&self.document(&login.host_file)));
        if login.oauth().is_some() {
            let held = self.document(&self.held);
            let value = |place: String| {
                Some((place.clone(), held[login.slot(&place)].as_str()?.to_owned()))
            };
            values.extend(TOKENS.iter().filter_map(|field| value(login.place_of(field))));
        }
        values
            .into_iter()
            .filter(|(_, real)| is_secret(real))
            .map(|(at, real)| login.key(&at, real))
            .collect()
    }

    pub fn refresh_token(&self, login: &Login) -> Option<Key> {
        let slot = login.slot(&login.place_of("refresh_token"));
        self.keys_of(login).into_iter().find(|key| key.slot == slot)
    }

    /// Null for a missing file. One that is half written counts as it last was.
    fn document(&self, path: &Path) -> Arc<Value> {
        let Ok(found) = path.metadata() else { return Arc::default() };
        let stamp = (found.ino(), found.len(), found.modified().ok());
        let mut documents = self.documents.lock().unwrap_or_else(PoisonError::into_inner);
        if documents.get(path).is_none_or(|(known, _)| *known != stamp)
            && let Some(object) =
                dir::read_file(path, MAX_FILE).ok().and_then(|it| json_object(&it))
        {
            documents.insert(path.into(), (stamp, Arc::new(object.into())));
        }
        documents.get(path).map(|(_, document)| document.clone()).unwrap_or_default()
    }

    /// Waits until no other box is changing the host's `file`. A refresh token works only once.
    pub fn lock(&self, file: &Path) -> io::Result<Dir> {
        let lock = Dir::create(&self.locks.join(short_digest(file.as_os_str().as_bytes())))?;
        lock.lock().map(|()| lock)
    }

    /// Takes the tokens out of an endpoint's `reply`, and leaves placeholders. Call under the lock.
    ///
    /// A refresh goes to the host's file at once, since its old tokens are dead. A first login is held
    /// until the agent has written its own file, whose other fields only the agent knows.
    pub fn take_tokens(
        &self,
        login: &Login,
        reply: &mut Value,
        is_refresh: bool,
    ) -> io::Result<()> {
        let (mut file, mut held) =
            [&login.host_file, &self.held].map(|it| Value::clone(&self.document(it))).into();
        let is_in_file = is_refresh && held[login.slot(&login.place_of("refresh_token"))].is_null();
        for field in TOKENS {
            let Some(real) = reply[field].as_str().map(String::from) else { continue };
            let place = login.place_of(field);
            let key = login.key(&place, real);
            reply[field] = key.placeholder.into();
            match is_in_file {
                true => set(&mut file, &place, key.real.into()),
                false => held[key.slot] = key.real.into(),
            }
        }
        let Some(oauth) = login.oauth().filter(|_| is_in_file) else {
            return save(&self.held, &held);
        };
        let now = SystemTime::now();
        let lifetime = reply["expires_in"].as_u64().map(Duration::from_secs);
        let expiry = lifetime.and_then(|it| now.checked_add(it)?.duration_since(UNIX_EPOCH).ok());
        if let Some((place, time)) = oauth.expiry.as_ref().zip(expiry) {
            set(&mut file, place, (time.as_millis() as u64).into());
        }
        if let Some(place) = &oauth.refreshed {
            set(&mut file, place, humantime::format_rfc3339_seconds(now).to_string().into());
        }
        save(&login.host_file, &file)
    }

    /// Forgets the held tokens of `inside`, once the host's file has them or never will.
    pub fn release(&self, inside: &Path) -> io::Result<()> {
        let Value::Object(mut held) = Value::clone(&self.document(&self.held)) else {
            return Ok(());
        };
        let (start, count) = (format!("~/{}", inside.display()), held.len());
        held.retain(|slot, _| !slot.starts_with(&start));
        if held.len() == count { Ok(()) } else { save(&self.held, &held.into()) }
    }
}

/// Does nothing unless the object that `pointer` ends in exists.
fn set(document: &mut Value, pointer: &str, value: Value) {
    if let Some((parent, name)) = pointer.rsplit_once('/')
        && let Some(Value::Object(object)) = document.pointer_mut(parent)
    {
        object.insert(name.into(), value);
    }
}

pub(super) fn save(path: &Path, document: &Value) -> io::Result<()> {
    if document.is_null() {
        return Ok(());
    }
    let (folder, name) = Dir::open_parent(path)?;
    folder.replace(name, document.to_string().as_bytes(), 0o600)?;
    folder.file(name)?.sync_all()
}

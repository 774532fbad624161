//! Git LFS contents, in either direction. Only those that the receiver lacks are sent.

use super::stream::Stream;
use crate::os::dir::Dir;
use crate::workspace::branch::{Scratch, lfs};
use anyhow::Result;

pub fn send_lfs(stream: &Stream, git_dir: Option<&Dir>, count: &mut dyn FnMut(u64)) -> Result<()> {
    let objects = git_dir.map(lfs::objects).transpose()?.unwrap_or_default();
    stream.send(&objects)?;
    let wanted =
        objects.iter().zip(stream.receive::<Vec<bool>>()?).filter(|(_, is_wanted)| *is_wanted);
    for ((object, _), git_dir) in wanted.zip(git_dir.iter().cycle()) {
        stream.send_file(&lfs::open_whole(object, git_dir)?, count)?;
    }
    Ok(())
}

/// Each is checked against its name on the way from `scratch` to `git_dir`.
pub fn receive_lfs(stream: &Stream, git_dir: &Dir, scratch: &Scratch) -> Result<()> {
    let objects: Vec<String> = stream.receive()?;
    let wanted = Vec::from_iter(objects.iter().map(|it| lfs::open(it, git_dir).is_err()));
    stream.send(&wanted)?;
    for (object, _) in objects.iter().zip(wanted).filter(|(_, is_wanted)| *is_wanted) {
        let path = scratch.path().join(lfs::path_of(object)?);
        path.parent().map(Dir::create).transpose()?;
        stream.receive_file(&path)?;
        lfs::copy(object, &Dir::open(scratch.path())?, git_dir)?;
        std::fs::remove_file(path)?;
    }
    Ok(())
}

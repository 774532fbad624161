//! A session's standard streams: a terminal where the user has one, and otherwise pipes.

use crate::remote::wire::{Output, Screen, Size};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, SpecialCodeIndex, Winsize};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;

/// The keeper's ends.
pub struct Streams {
    pub terminal: Option<File>,
    pub stdin: Option<File>,
    pub outputs: Vec<(Output, File)>,
}

impl Streams {
    /// Also gives the supervisor's ends.
    pub fn open(screen: Option<Screen>) -> io::Result<(Self, [OwnedFd; 3])> {
        let (terminal, device) = screen.map(open_terminal).transpose()?.unzip();
        let mut own = Self { terminal, stdin: None, outputs: Vec::new() };
        let mut open = |number: usize| -> io::Result<OwnedFd> {
            if let Some(device) =
                device.as_ref().filter(|_| screen.is_some_and(|it| it.streams[number]))
            {
                return device.try_clone();
            }
            let (reader, writer) = rustix::pipe::pipe_with(rustix::pipe::PipeFlags::CLOEXEC)?;
            let Some(output) = [None, Some(Output::Stdout), Some(Output::Stderr)][number] else {
                own.stdin = Some(writer.into());
                return Ok(reader);
            };
            own.outputs.push((output, reader.into()));
            Ok(writer)
        };
        let theirs = [open(0)?, open(1)?, open(2)?];
        let shown = own.terminal.as_ref().map(File::try_clone).transpose()?;
        own.outputs.extend(shown.map(|terminal| (Output::Terminal, terminal)));
        Ok((own, theirs))
    }
}

fn open_terminal(Screen { size, erase, .. }: Screen) -> io::Result<(File, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(openpt(flags)?);
    unlockpt(&master)?;
    let device = ioctl_tiocgptpeer(&master, flags)?;
    let mut modes = termios::tcgetattr(&device)?;
    modes.input_modes |= InputModes::IUTF8;
    modes.special_codes[SpecialCodeIndex::VERASE] = erase;
    termios::tcsetattr(&device, OptionalActions::Now, &modes)?;
    resize(&master, size)?;
    Ok((master, device))
}

pub fn resize(terminal: &File, Size { rows, columns }: Size) -> io::Result<()> {
    let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    Ok(termios::tcsetwinsize(terminal, size)?)
}

/// The supervisor makes its terminal raw when the command is to get the keys.
pub fn wants_keys(terminal: &File) -> bool {
    termios::tcgetattr(terminal).is_ok_and(|modes| !modes.local_modes.contains(LocalModes::ICANON))
}

//! `process.keychain`: the login keychain's files. The profile opens its services.

use super::sockets::hidden_on_purpose;
use crate::failure::{Failure, Message};
use crate::plan::draft::Draft;
use crate::plan::restrict::Restricted;
use crate::plan::seatbelt::layout::keychains;
use crate::policy::Source;
use crate::policy::view::{Access, Kind, Node, Reason};

pub fn open(draft: &mut Draft, restricted: &mut Restricted) -> Result<(), Failure> {
    let switch = &draft.policy.keychain;
    // A file may serve a Mac too.
    if !switch.value || (!draft.is_macos() && switch.source != Source::Flag) {
        return Ok(());
    }
    if !draft.is_macos() {
        return Err(Failure::new("only macOS has a keychain").hint("leave --keychain out"));
    }
    let folder = draft.locate(&keychains(draft))?;
    if let Some(Reason { rule, source }) = hidden_on_purpose(restricted, &folder) {
        let source = draft.places.show_source(&source);
        return Err(Failure::new(format!("the keychain is hidden by {rule} ({source})"))
            .hint("process.keychain does not lift that rule; remove one of them"));
    }
    // Saving a renewed login rewrites the file. Programs look for it under HOME.
    let reason = Reason::new("process.keychain", &switch.source);
    draft.own.grant(&folder.real, Kind::Folder, Access::Writable, reason.clone());
    draft.view.set(draft.home.join("Library/Keychains"), Node::Link(folder.real), reason);
    draft.notes.push(Message::new(
        "the box has your keychain: it can ask for every password and key in it, and change them",
    ));
    Ok(())
}

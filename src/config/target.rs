//! The system that a box is planned for.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Linux,
    Macos,
}

impl Target {
    pub const HOST: Self = if cfg!(target_os = "macos") { Self::Macos } else { Self::Linux };
}

//! Repositories in a [`World`].

use super::World;

impl World {
    /// A world whose user has a git identity. The project is still empty.
    pub fn with_git() -> Self {
        let world = Self::new();
        let config =
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n";
        world.write("../.gitconfig", config);
        world
    }

    /// A world whose project is a repository, with one commit of `file`.
    pub fn with_repository() -> Self {
        let world = Self::with_git();
        world.host("git init -q; echo one >file").succeeds();
        world.commit_all();
        world
    }

    #[track_caller]
    pub fn commit_all(&self) {
        self.host("git add -A; git commit -qm Add").succeeds();
    }

    /// Adds a submodule at `lib`, with one commit of `file`.
    #[track_caller]
    pub fn add_submodule(&self) {
        self.host(
            "git init -q ../lib; (cd ../lib; echo one >file; git add file; git commit -qm Start)
             git -c protocol.file.allow=always submodule -q add ../lib lib",
        )
        .succeeds();
        self.commit_all();
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        self.host("git status --porcelain --untracked-files=all --ignored").prints("");
    }
}

"""Cases in which an agent runs on a second host, with `--on ssh://`.

The far host has sshd, the provider and a home of its own. The user's commands run in a second network
namespace, from which only sshd can be reached.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import agents
import key_cases
from cases import case
from dialects import CLOSING_TEXT
from scene import UNPRIVILEGED_ID, Scene, expect
from terminal import Terminal

ON = ["--on", "ssh://192.0.2.10:2200"]
# Its arguments are the folder of the scene and this process's id.
NEAR_HOST = """mount --bind "$1/near-passwd" /etc/passwd
ip link add near type veth peer name far$$ netns "$2"; ip address add 192.0.2.1/24 dev near
ip link set near up; ip link set lo up
nsenter -t "$2" -n sh -ec "ip address add 192.0.2.10/24 dev far$$; ip link set far$$ up"
echo ready; exec cat"""


@contextmanager
def two_hosts(scene: Scene) -> Iterator[Path]:
    """Gives the far home. Meanwhile the scene's commands run on the near host."""
    folder, far_home, user = scene.home.parent, scene.home.parent / "far", UNPRIVILEGED_ID
    far_home.mkdir()
    if scene.real_root:
        os.chown(far_home, user, user)
    for side, home in ("near", scene.home), ("far", far_home):
        (folder / f"{side}-passwd").write_text(f"user:x:{user}:{user}::{home}:/bin/sh\n")
    variables = {"PATH": scene.path, **key_cases.become_provider(scene)}
    scene.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n")
    scene.write("project/step.sh", f"{key_cases.SEARCH}\necho $BOXRUN_PROFILE >made.txt\n")
    scene.write(".ssh/config", f"IdentityFile {scene.home}/login\nStrictHostKeyChecking accept-new\n")
    scene.write(
        "sshd_config",
        f"Port 2200\nHostKey {scene.home}/host\nAuthorizedKeysFile {scene.home}/login.pub\nStrictModes no\n"
        f"PidFile none\nSetEnv {' '.join(f'{name}={value}' for name, value in variables.items())}\n",
    )
    scene.host(["sh", "-ec", "git add .; git commit -qm Start"])

    admin = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    near_host = ["unshare", "--net", "--mount", "sh", "-ec", NEAR_HOST, "sh", folder, str(os.getpid())]
    as_user = scene.as_user
    with subprocess.Popen(near_host, env=admin, **pipes) as near:
        expect(near.stdout.readline() == "ready\n", "the near host did not start")

        def on_near_host(argv, variables):
            command, environment = as_user(argv, variables)
            return ["nsenter", f"-t{near.pid}", "-n", "-m", f"-w{scene.project}", *command], environment

        scene.as_user = on_near_host
        scene.host(["sh", "-ec", "cd; for key in host login; do ssh-keygen -qt ed25519 -N '' -f $key; done"])
        mount = ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" /etc/passwd; exec "$@"']
        sshd, _ = as_user(["/usr/sbin/sshd", "-Def", f"{scene.home}/sshd_config"], None)
        with subprocess.Popen([*mount, folder / "far-passwd", *sshd], env=admin, **pipes) as far:
            try:
                expect("listening" in far.stdout.readline(), "sshd did not start")
                yield far_home
            finally:
                scene.host(["boxrun", "stop", "--all"])
                scene.as_user = as_user
                far.kill()
                subprocess.run(["ip", "link", "delete", f"far{near.pid}"], env=admin, check=False)


def expect_work_and_no_key(scene: Scene, profile: str, far_home: Path) -> None:
    def on_branch(name: str) -> str:
        return scene.host(["git", "show", f"work:{name}"])

    expect(on_branch("made.txt") == f"{profile}\n", "the shell call's file is not on the branch")
    expect(not scene.read("made.txt"), "the checkout has changed")
    expect(on_branch("placeholders.txt").startswith("/"), "control: the search found no placeholder")
    expect(not on_branch("found.txt"), "a real key is in the box")
    files = [path for path in far_home.rglob("*") if path.is_file()]
    holders = [path for path in files if key_cases.REAL.encode() in path.read_bytes()]
    expect(files and not holders, f"a real key is in {holders}")


def completes_a_turn(scene: Scene, launch: agents.Launch, detach: bool) -> None:
    scene.model.command = "sh step.sh"
    with two_hosts(scene) as far_home:
        flags = [*ON, "--branch", "work", *["--detach"] * detach, "-p", launch.profile]
        printed = scene.host(["boxrun", *flags, "--", *launch.arguments], launch.variables)
        printed = scene.host(["boxrun", "wait"]) if detach else printed
        expect(CLOSING_TEXT in printed, "the agent's answer was not printed")
        expect_work_and_no_key(scene, launch.profile, far_home)


@case
def claude_on_a_far_host_with_a_key(scene: Scene) -> None:
    completes_a_turn(scene, key_cases.claude(ANTHROPIC_API_KEY=key_cases.KEY), detach=False)


@case
def codex_on_a_far_host_detached(scene: Scene) -> None:
    completes_a_turn(scene, key_cases.codex(CODEX_API_KEY=key_cases.KEY), detach=True)


@case
def claude_on_a_far_host_full_screen_with_a_login_and_a_cut_link(scene: Scene) -> None:
    login = {
        "accessToken": key_cases.KEY,
        "refreshToken": key_cases.REFRESH,
        "expiresAt": 2**42,
        "scopes": ["user:inference", "user:profile"],
    }
    scene.write(".claude/.credentials.json", {"claudeAiOauth": login})
    answers = {"hasCompletedOnboarding": True, "bypassPermissionsModeAccepted": True}
    scene.write(
        ".claude.json", {**answers, "projects": {str(scene.project): {"hasTrustDialogAccepted": True}}}
    )
    scene.model.command = "sh step.sh"
    boxrun = ["boxrun", *ON, "--branch", "work", "claude", "--dangerously-skip-permissions"]
    with two_hosts(scene) as far_home, Terminal(scene, boxrun, {}) as terminal:
        terminal.wait_for("bypass permissions on")
        pane = terminal.tmux("display-message", "-p", "#{pane_pid}").strip()
        expect(terminal.outside("pkill", "-e", "-xP", pane, "ssh"), "control: there was no ssh to end")
        terminal.wait_for("trying again")
        terminal.enter(agents.PROMPT)
        terminal.wait_for(CLOSING_TEXT)
        terminal.enter("/exit")
        terminal.wait_for("the work is on branch work")
        expect_work_and_no_key(scene, "claude", far_home)

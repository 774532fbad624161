"""Every public function here is a case."""


def _same(got, wanted):
    assert got == wanted, f"got {got}, wanted {wanted}"


def awkward_arguments_arrive_intact(m):
    words = ["a b", 'say "hi"', "it's", "end\\", "a b\\", '\\"', "$(echo x)", "`id`", "$HOME", "%OS%"]
    words += ["*", "", "é中🦀", "a\nb", "\t", ";", "~", r"C:\a", "--distro", "X", "--", ""]
    _same(m.started("--", *words), ["Ubuntu", f"{m.c}/work/my app", ["--", *words]])
    _same(m.started()[2], [])


def the_exit_status_comes_back(m):
    for m.status in 0, 1, 130, 255:
        m.started("--", "true")


def paths_go_through_the_distributions_mount_root(m):
    pairs = [
        ("diff", "diff"),
        (r"--ro=C:\a b\é", f"--ro={m.c}/a b/é"),
        (r"-CC:\work", f"-C{m.c}/work"),
        ("--rw", "--rw"), (r"\top", f"{m.c}/top"),
        (r"--rw=\\?\C:\x", f"--rw={m.c}/x"),
        (r"--ro=~\x", "--ro=~/x"),
        (r"--hide=c:\keys\*.pem", f"--hide=/{m.c}/keys/*.pem"),
        ("--protect=build\\", "--protect=build/"),
        ("-pclaude", "-pclaude"),
        (r"--env=A=C:\a", r"--env=A=C:\a"),
        (r"src\main.rs", "src/main.rs"),
        ("C:near", f"{m.c}/work/my app/near"),
    ]
    _same(m.started(*(given for given, _ in pairs))[2], [wanted for _, wanted in pairs])


def a_folder_with_shell_syntax_in_its_name_is_entered(m):
    name = "$(echo x) 'é' `y`"
    for top in m.drive_c, m.c:
        (top / name).mkdir(exist_ok=True)
    _same(m.started(folder=f"C:\\{name}")[1], f"{m.c}/{name}")


def distro_chooses_the_distribution(m):
    for flag in ["--distro", "Debian"], ["--distro=debian"]:
        _same(m.started(*flag, "ps")[::2], ["Debian", ["ps"]])


def a_path_in_a_distribution_chooses_it(m):
    _same(m.started(r"--ro=\\wsl$\debian\opt")[::2], ["Debian", ["--ro=/opt"]])
    _same(m.started(folder=m.share("wsl.localhost", "Debian"))[:2], ["Debian", str(m.linux)])


def a_localised_list_in_utf16_is_read_and_docker_is_skipped(m):
    m.obeys_utf8, m.header = False, "  NOM ÉTAT VERSION"
    m.rows = ["* docker-desktop En cours d'exécution 2", "  Old Arrêté 1", "  Arch En cours d'exécution 2"]
    _same(m.started()[0], "Arch")


def the_profile_sets_path_but_leaves_the_streams_alone(m):
    (m.linux / "home/.cargo").rename(m.linux / "home/tools")
    (m.linux / "home/.profile").write_text("echo welcome; read answer; cd; PATH=~/tools/bin:$PATH\n")
    _same(m.started("ps")[1:], [f"{m.c}/work/my app", ["ps"]])


def a_boxrun_in_the_project_is_not_the_one_started(m):
    (m.linux / "home/.profile").write_text("PATH=.:$PATH\n")
    planted = m.c / "work/my app/boxrun"
    planted.write_text("#!/bin/sh\nexit 9\n")
    planted.chmod(0o755)
    m.started()


def ctrl_c_is_left_to_the_child(m):
    m.interrupts, m.status = True, 42
    m.started()
    assert (m.drive_c / "interrupted").exists(), "wsl.exe got no Ctrl-C"


def a_folder_that_linux_lacks_stops_the_run(m):
    (m.c / "work/my app").rmdir()
    m.refused("cannot enter the current folder", "mounted")


def no_wsl_is_refused(m):
    m.has_wsl = False
    m.refused("WSL is not installed", "wsl --install")
    m.wsl_exe.unlink()
    m.refused("WSL is not installed", "wsl --install")


def no_distribution_is_refused(m):
    m.rows, m.obeys_utf8 = [], False
    m.refused("no Linux distribution", "wsl --install Ubuntu\n  wsl.exe said: 没有已安装的分发。")


def wsl1_is_refused(m):
    m.rows = ["* Old Running 1", "  docker-desktop Running 2"]
    m.refused("WSL1", "wsl --set-version Old 2")


def an_unknown_distribution_is_refused(m):
    m.refused("no WSL distribution `Ubunt`", "did you mean `Ubuntu`", "--distro", "Ubunt")


def a_distribution_without_boxrun_is_refused(m):
    m.program.unlink()
    m.refused("boxrun is not installed in", "wsl -d Ubuntu")


def a_distribution_that_does_not_start_is_reported(m):
    m.starts = False
    m.refused("WSL failed", "wsl.exe said: No VM.")
    outcome = m.boxrun(folder=m.share("wsl.localhost", "Ubuntu"))
    assert outcome.status == 125 and "WSL failed" in outcome.err, outcome


def network_drives_are_refused(m):
    m.refused("network drive", "copy it", "--ro", r"\\server\share\a")
    m.refused("network drive", "copy it", "--ro", r"N:\a")
    m.refused("network drive", "copy it", folder=m.share("server", "share"))
    m.refused("network drive", "copy it", folder="N:\\")


def a_drive_that_is_not_mounted_is_refused(m):
    m.refused("drive Q: is not mounted", "/etc/wsl.conf", "--ro", r"Q:\a")


def two_distributions_are_refused(m):
    m.refused("two WSL", "one of them", r"--ro=\\wsl$\Ubuntu\a", r"--ro=\\wsl$\Debian\a")
    m.refused("two WSL", "one of them", "--distro=Ubuntu", folder=m.share("wsl.localhost", "Debian"))


def a_line_that_is_too_long_is_refused(m):
    _same(m.started("--", "x" * 31_000)[2], ["--", "x" * 31_000])
    m.refused("Windows allows 32766", "into a script", "--", "x" * 32_500)

//! Pages that a box opens in the host's browser, which is a script here.

use super::{request_for, requests};
use crate::policy::ceiling;
use crate::support::{CONFIG, RunningBox, World, eventually};

const FILTERED: &str = "--net allowlist";
const LOGIN: &str =
    "https://login.test/in?state=hush&redirect_uri=http%3A%2F%2Flocalhost%3A1455%2Fback";
const SERVE: &str = "echo inside >back; python3 -m http.server -b 127.0.0.1 1455 >/dev/null 2>&1 & \
                     echo $! >/tmp/pid; until curl -s localhost:1455 >/dev/null; do sleep 0.1; done";
const CALL_BACK: &str = "curl -s http://127.0.0.1:1455/back";

fn with_browser() -> World {
    let mut world = World::new();
    world.write_program("../browser", "#!/bin/sh\nprintf '%s\\n' \"$@\" >>/home/user/opened");
    world.write("../opened", "");
    world.set_env("BROWSER", "/home/user/browser");
    world.write(CONFIG, "network.browser = ['https://login.test']");
    world
}

#[track_caller]
fn assert_opened(world: &World, pages: &[&str]) {
    let is_so = || world.read("../opened").lines().eq(pages.iter().copied());
    assert!(eventually(is_so), "opened: {}", world.read("../opened"));
}

#[test]
fn a_listed_login_opens_and_its_port_is_published_until_the_server_ends() {
    let world = with_browser();
    let mut running = RunningBox::start(&world, FILTERED);
    world.host(CALL_BACK).exits(7);
    running.run(&format!("{SERVE}; $BROWSER '{LOGIN}'")).succeeds();
    assert_opened(&world, &[LOGIN]);
    world.host(CALL_BACK).prints("inside");
    running.run("kill $(cat /tmp/pid)").succeeds();
    assert!(eventually(|| world.host(CALL_BACK).status == 7));
    running.finish().succeeds().says("opened https://login.test/in in your browser");
    world.host("boxrun log | grep \"https://login.test/in  with the box's port 1455\"").succeeds();
    world.host("grep -r hush ~/.local/state").exits(1);
}

#[test]
fn another_page_waits_for_the_user_who_sees_all_of_it() {
    let world = with_browser();
    let page = LOGIN.replace("login.test", "mcp.test") + "&x=$(id)" + &"a".repeat(1000);
    let mut running = RunningBox::start(&world, FILTERED);
    let asked = running.run(&format!("{SERVE}; xdg-open '{page}'"));
    assert!(asked.succeeds().stdout.contains("`boxrun approve`"), "{asked}");
    let id = request_for(&world, "url", &page);
    assert!(world.host("boxrun requests").stdout.contains(&page));
    world.host(CALL_BACK).exits(7);
    assert_opened(&world, &[]);

    world.host(&format!("boxrun approve --save {id}")).succeeds();
    assert_opened(&world, &[&page]);
    world.host(CALL_BACK).prints("inside");
    assert!(world.read(".boxrun.toml").contains("\"https://mcp.test/in\""));
    world.host(&format!("boxrun approve {id}")).exits(125).explains("no request");
    world.host("boxrun allow --publish 1455").succeeds();

    running.run("xdg-open https://no.test/").succeeds();
    world
        .host(&format!("boxrun deny {}", request_for(&world, "url", "https://no.test/")))
        .succeeds();
    running.run("xdg-open https://no.test/").exits(4);
    assert_opened(&world, &[&page]);
    world.host("grep -r hush ~/.local/state").exits(1);
}

#[test]
fn only_a_plain_https_address_that_no_rule_denies_can_be_opened() {
    let world = with_browser();
    let mut running = RunningBox::start(&world, &format!("{FILTERED} --deny-host @github"));
    for page in [
        "http://login.test/",
        "ftp://login.test/",
        "file:///tmp/a",
        "a.html",
        "--version",
        "https://login.test@a.test/",
    ] {
        running.run(&format!("xdg-open '{page}'")).exits(4);
    }
    assert!(running.run("xdg-open https://github.com/").exits(4).stdout.contains("network.deny"));
    assert!(requests(&world).is_empty());
    running.run("xdg-open https://login.test/").succeeds();
    assert_opened(&world, &["https://login.test/"]);
}

#[test]
fn a_listed_page_is_a_request_if_it_could_carry_data_out_or_comes_too_often() {
    let world = with_browser();
    world.boxed("", "xdg-open https://login.test/").succeeds().says("network.mode none");
    let mut running = RunningBox::start(&world, FILTERED);
    for page in ["https://login.test/?redirect_uri=https://other.test/", "http://localhost:3000/"] {
        running.run(&format!("xdg-open '{page}'")).succeeds();
        request_for(&world, "url", page);
    }
    running.run("for n in $(seq 40); do xdg-open https://login.test/$n; done").succeeds();
    assert_eq!(requests(&world).len(), 25);
    assert!(eventually(|| world.read("../opened").lines().count() == 3));
}

#[test]
fn the_browser_is_never_sent_to_a_server_of_the_hosts() {
    let world = with_browser();
    let (_server, _) =
        world.start_host("exec python3 -m http.server -b 127.0.0.1 1455 2>/dev/null");
    assert!(eventually(|| world.host(CALL_BACK).status == 0));
    let mut running = RunningBox::start(&world, FILTERED);
    assert!(running.run(&format!("xdg-open '{LOGIN}'")).exits(4).stdout.contains("port 1455"));
    running.run("xdg-open http://localhost:1455/").succeeds();
    let id = request_for(&world, "url", "http://localhost:1455/");
    world.host(&format!("boxrun approve {id}")).exits(125).explains("port 1455");
    let free = LOGIN.replace("1455", "1456");
    running.run(&format!("xdg-open '{free}'")).succeeds();
    assert_opened(&world, &[&free]);

    // That the box listens on a port does not mean that `auto` has got it on the host.
    world.host("boxrun allow --publish auto").succeeds();
    running.run(&format!("{SERVE}; xdg-open '{LOGIN}'")).exits(4);
    world.host("boxrun stop").succeeds();
    let script = format!("{}; xdg-open '{free}'", SERVE.replace("1455", "1456"));
    world.boxed(&format!("{FILTERED} --publish auto"), &script).succeeds();
    assert_opened(&world, &[&free, &free]);
}

#[test]
fn a_program_that_a_box_can_write_is_never_the_browser() {
    let world = with_browser();
    world.write_program("bin/opener", "#!/bin/sh\necho planted >>/home/user/opened");
    let open = |browser: &str| {
        let variables = format!("PATH=$PWD/bin:$PATH BROWSER='{browser}'");
        world.host(&format!("{variables} boxrun {FILTERED} -- xdg-open https://login.test/"))
    };
    open("").exits(4).says("no browser");
    open("opener:/home/user/project/bin/opener:/home/user/browser %s last").succeeds();
    assert_opened(&world, &["https://login.test/", "last"]);
}

#[test]
fn a_project_needs_trust_to_list_a_page_and_the_admin_caps_both_lists_and_approvals() {
    let world = with_browser();
    let open = |page: &str| world.boxed(FILTERED, &format!("xdg-open '{page}'"));
    world.write(".boxrun.toml", "network.browser = ['https://own.test/a', 'https://own.test/b']");
    open("https://own.test/a").says("not in network.browser");
    world.trust_project();
    open("https://own.test/a").says("in your browser");

    ceiling::set(&world, "network.allow = ['login.test']");
    open("https://own.test/a").exits(4).says("the admin's network.allow");
    ceiling::set(&world, "network.browser = ['https://own.test/b']");
    open("https://own.test/a").exits(4).says("the admin's network.browser");
    open("https://own.test/b").says("in your browser");
    ceiling::set(&world, "network.publish = []");
    open(LOGIN).exits(4).says("does not allow network.publish");
    assert_opened(&world, &["https://own.test/a", "https://own.test/b"]);
}

//! The network modes, against servers that the tests start on loopback.

use crate::support::{Process, World};

const DIRECT: &str = "curl -fsm 10 --noproxy '*'";
const BY_PROXY: &str = r#"curl -fsm 10 --noproxy '' -x "$http_proxy""#;

/// Returns the server with its address, which answers outside a box.
fn serve(world: &World) -> (Process, String) {
    world.fixture("network/serve.py");
    world.fixture("network/routes.py");
    let (mut server, _) = world.start_host("exec python3 serve.py 127.0.0.1 0");
    let address = format!("127.0.0.1:{}", server.line());
    world.host(&format!("{DIRECT} {address}")).prints("hello");
    (server, address)
}

#[test]
fn host_loopback_is_reached_only_with_net_host() {
    let world = World::new();
    let (_server, address) = serve(&world);
    let fetch = format!("{DIRECT} {address}");
    assert!(!world.box_can("--net none", &fetch));
    world.boxed("--net host", &fetch).prints("hello");
}

#[test]
fn allowlist_reaches_the_allowed_server_through_the_proxy_and_no_other_at_all() {
    let world = World::new();
    let [(_first, allowed), (_second, other)] = [serve(&world), serve(&world)];
    let profile = world.profile("extends = 'default'\nnetwork.defaults = false");
    let flags = format!("{profile} --net allowlist --allow-host {allowed}");
    for tunnel in ["", "--proxytunnel"] {
        world.boxed(&flags, &format!("{BY_PROXY} {tunnel} {allowed}")).prints("hello");
        assert!(!world.box_can(&flags, &format!("{BY_PROXY} {tunnel} {other}")));
    }
    assert!(!world.box_can(&flags, &format!("{DIRECT} {other}")));
}

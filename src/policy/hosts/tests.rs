//! Verdicts only: nothing here makes a connection or a lookup.

use super::*;
use crate::policy::mount_tree::Reason;
use crate::policy::value::{NetworkMode, TextValue};
use crate::policy::{Policy, Sourced};

fn patterns(list: &str) -> Vec<HostPattern> {
    list.split_whitespace().map(|text| HostPattern::parse(text).unwrap()).collect()
}

fn sourced<T>(value: T) -> Sourced<T> {
    Sourced { value, source: Default::default() }
}

fn policy(mode: NetworkMode, allow: &str, deny: &str, private: &str) -> Policy {
    let list = |list| patterns(list).into_iter().map(sourced).collect();
    Policy {
        network: sourced(mode),
        allow_hosts: list(allow),
        deny_hosts: list(deny),
        allow_private: list(private),
        ..Policy::default()
    }
}

fn allowlist(allow: &str, deny: &str, private: &str) -> HostRules {
    HostRules::new(&policy(NetworkMode::Allowlist, allow, deny, private))
}

fn host(text: &str) -> Host {
    Host::parse(text).unwrap()
}

#[track_caller]
fn check(rules: &HostRules, port: u16, allowed: &str, refused: &str) {
    for (list, expected) in [(allowed, true), (refused, false)] {
        for text in list.split_whitespace() {
            assert_eq!(rules.host(&host(text), port).is_ok(), expected, "{text} port {port}");
        }
    }
}

#[test]
fn spellings_of_one_host_are_equal_and_what_is_no_host_is_refused() {
    assert_eq!(host("BÜCHER.Example."), host("xn--bcher-kva.example"));
    for text in ["0x7f.1", "2130706433", "0177.0.0.1", "127.1.", "[::ffff:7f00:1]", "１２７.0.0.1"]
    {
        assert_eq!(host(text), host("127.0.0.1"), "{text}");
    }
    for text in
        ["", ".", "a..b", "a b", "a\0b", "1.2.3.4.5", "256.0.0.1", "a.1", "08.1", "fe80::1%lo"]
    {
        assert!(Host::parse(text).is_err(), "{text}");
    }
}

#[test]
fn patterns_print_in_a_form_that_reads_back() {
    for (text, shown) in [
        ("https://me:pw@Example.com:8443/a?b#c", "example.com:8443"),
        ("example.com/a", "example.com"),
        ("http://[2001:db8::1]:80/", "[2001:db8::1]:80"),
        ("10.1.2.3/16:*", "10.1.0.0/16:*"),
        ("fd00::/8:22", "[fd00::/8]:22"),
        ("::ffff:10.0.0.0/104", "10.0.0.0/8"),
        ("::1", "::1"),
        ("@github", "@github"),
    ] {
        assert_eq!(patterns(text)[0].to_string(), shown);
        assert_eq!(patterns(text), patterns(shown));
    }
    for text in
        ["a.*.com", "*a.com", "10.0.0.0/33", "a.com:0", "a.com:x", "@", "*.1.2.3.4", "http://"]
    {
        assert!(HostPattern::parse(text).is_err(), "{text}");
    }
}

#[test]
fn deny_beats_allow_and_ports_count() {
    let rules = allowlist("*.a.test b.test:22 c.test:*", "*.x.a.test c.test:25 ", "");
    check(&rules, 443, "a.test p.q.a.test c.test", "xa.test x.a.test y.x.a.test b.test d.test");
    check(&rules, 22, "b.test c.test", "a.test");
    check(&rules, 25, "", "c.test");
    check(&allowlist("a.test:22", "a.test", ""), 22, "", "a.test");
    for (name, may) in [("b.test", true), ("c.test", true), ("x.a.test", false), ("d.test", false)]
    {
        assert_eq!(rules.lookup(&host(name)).is_ok(), may, "{name}");
    }
}

#[test]
fn public_mode_allows_every_port_but_no_private_address() {
    let rules = HostRules::new(&policy(NetworkMode::Public, "* 0.0.0.0/0", "", ""));
    let private = "localhost a.localhost 0 127.1 10.0.0.1 172.31.0.1 192.168.0.1 100.64.0.1 224.0.0.1 \
        169.254.169.254 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::1";
    for port in [443, 22] {
        check(&rules, port, "a.test 192.0.2.1 2001:db8::1 64:ff9b::c000:201", private);
    }
    check(&HostRules::new(&policy(NetworkMode::None, "*", "", "")), 443, "", "a.test");
}

#[test]
fn each_resolved_address_is_judged() {
    let rules =
        allowlist("a.test 10.1.0.0/16 169.254.0.0/16 169.254.7.7", "203.0.113.0/24", "w.test");
    let own = ["192.0.2.9".parse().unwrap()];
    let allows =
        |name, to: &str| rules.address(&host(name), to.parse().unwrap(), 443, &own).is_ok();
    assert!(allows("a.test", "192.0.2.1") && !allows("b.test", "192.0.2.1"));
    assert!(allows("a.test", "10.1.0.1") && !allows("a.test", "10.2.0.1"));
    assert!(allows("w.test", "10.2.0.1") && !allows("w.test", "169.254.169.254"));
    assert!(allows("w.test", "192.0.2.9") && !allows("a.test", "::ffff:192.0.2.9"));
    assert!(allows("a.test", "169.254.7.7") && !allows("w.test", "64:ff9b::203.0.113.1"));
}

#[test]
fn the_admins_lists_cap_every_rule_and_those_added_later() {
    let mut policy = policy(NetworkMode::Public, "*:* 10.0.0.0/8", "", "w.a.test v.a.test");
    policy.host_ceilings.push(super::HostCeiling {
        allow: Some(sourced(patterns("*.a.test @packages"))),
        allow_private: Some(sourced(patterns("w.a.test"))),
    });
    let mut rules = HostRules::new(&policy);
    rules.allow(patterns("late.test").remove(0), Reason::built_in("added"), true);
    assert_eq!(Vec::from_iter(rules.groups()), ["packages"]);
    rules.expand("packages", &patterns("mirror.test"), &[]);
    check(&rules, 443, "a.test mirror.test", "b.test late.test 10.0.0.1");
    check(&rules, 22, "", "a.test");
    assert!(rules.lookup(&host("late.test")).is_err());
    let allows = |name| rules.address(&host(name), [10, 0, 0, 1].into(), 443, &[]).is_ok();
    assert!(allows("w.a.test") && !allows("v.a.test"));
}

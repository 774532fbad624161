//! A key reaches the far supervisor's memory, and nothing else there.

use super::{FAR_HOME, Machines, ON};
use crate::support::CONFIG;

const KEY: &str = "real-dummy-key-0123456789-abcdefghijklmnop";
const CLAUDE: &str = "-p claude --net allowlist --bin curl,jq --entrypoint env";

fn provider() -> Machines {
    let machines = Machines::serving("keyed_host.js");
    machines.write(
        CONFIG,
        "network = { defaults = false, allow_private = ['api.test', 'api.anthropic.com'] }\n",
    );
    machines
}

/// While a run is there: no far file, and no far process's arguments or environment, has a real key.
#[track_caller]
fn assert_no_key_is_there(machines: &Machines) {
    let far = "$(for pid in $(pgrep -f '^(boxrun remote [^l]|sleep 60)'); do echo /proc/$pid/cmdline /proc/$pid/environ; done)";
    machines.admin(&format!(
        "grep -qa sleep {far}; grep -rq boxrun[0-9a-f] {far} {FAR_HOME}
         if grep -ral 'real-dummy-[a-z]' {far} {FAR_HOME} >&2; then exit 1; fi"
    ));
}

#[test]
fn the_server_gets_a_secret_and_no_file_argument_or_box_has_it() {
    let machines = provider();
    machines.write("../key", KEY);
    machines
        .host(&format!(
            "echo \"secrets.FILED = {{ hosts = ['api.test'], file = '~/key' }}\" >>{CONFIG}"
        ))
        .succeeds();
    let flags = "--net allowlist --secret API_KEY=api.test --env 'API_*'";
    machines
        .host(&format!("API_KEY={KEY} boxrun {ON} -d {flags} -- sleep 60 </dev/null"))
        .succeeds();
    let script = r#"for key in $API_KEY $FILED; do curl -sS -H "Authorization: Bearer $key" https://api.test/; done; env >&2"#;
    machines
        .run(&["boxrun", "exec", "--", "sh", "-c", script])
        .prints("hellohello")
        .never_shows("real-dummy");
    assert_no_key_is_there(&machines);
}

#[test]
fn an_agents_login_is_lent_without_the_token_that_renews_it() {
    let machines = provider();
    let login = r#"{"claudeAiOauth":{"accessToken":"real-dummy-access-0","refreshToken":"real-dummy-refresh-0"},"mcpOAuth":"real-dummy-mcp"}"#;
    machines.write("../.claude/.credentials.json", login);
    machines.write("../.claude/CLAUDE.md", "Be brief.");
    machines.write(
        "../.claude/settings.json",
        &format!(r#"{{"env":{{"ANTHROPIC_AUTH_TOKEN":"{KEY}"}}}}"#),
    );
    let settings = r#"{"projects":{"/home/user/project":{"hasTrustDialogAccepted":true}},"mcpServers":{"a":{"command":"sh","env":{"A_TOKEN":"real-dummy-server-token"}}}}"#;
    machines.write("../.claude.json", settings);
    machines.write(&format!("{FAR_HOME}/.claude/rules/theirs.md"), "The far account's own.");
    machines
        .there(&format!("-d {CLAUDE}"), "exec sleep 60")
        .succeeds()
        .says("lent until its token expires");

    let in_box = |script: &str| machines.run(&["boxrun", "exec", "--", "sh", "-ec", script]);
    in_box("head -n1 ~/.claude/CLAUDE.md; echo; test ! -e ~/.claude/rules/theirs.md; jq \".projects[\\\"$PWD\\\"][]\" ~/.claude.json").prints("Be brief.\ntrue");
    let token = |name| format!("$(jq -r .claudeAiOauth.{name} ~/.claude/.credentials.json)");
    let send = |token: String| {
        in_box(&format!(
            "curl -sS -H \"Authorization: Bearer {token}\" https://api.anthropic.com/v1/messages"
        ))
    };
    send(token("accessToken")).prints("hello");
    send(token("refreshToken")).never_shows("hello");
    machines.assert_never_saw("real-dummy-refresh");
    assert_no_key_is_there(&machines);
    machines.host("boxrun stop").succeeds();
    assert_eq!(machines.read("../.claude/.credentials.json"), login);
}

#[test]
#[ignore = "needs root"]
fn the_far_supervisors_memory_has_the_access_token_alone() {
    let machines = provider();
    let login = r#"{"claudeAiOauth":{"accessToken":"real-dummy-access-0","refreshToken":"real-dummy-refresh-0"}}"#;
    machines.write("../.claude/.credentials.json", login);
    machines.detach(CLAUDE, "exec sleep 60");
    machines.admin(
        "holds() { python3 /opt/harness/fixtures/search_memory.py $1 real-dummy-$2; }
         supervisor=$(pgrep -of '^boxrun remote work'); init=$(pgrep -P $supervisor)
         test $(holds $supervisor access) = True; test $(holds $supervisor refresh) = False
         test $(holds $init access) = False",
    );
}

#[test]
fn a_key_that_could_only_work_inside_the_box_is_refused_unless_it_is_named() {
    let mut machines = provider();
    machines.set_env("ANTHROPIC_API_KEY", KEY);
    // This profile would have its keys inside a box here.
    let aider = "-p aider --net allowlist --entrypoint env";
    machines
        .there(aider, "test -n \"$ANTHROPIC_API_KEY\"; env")
        .succeeds()
        .never_shows("real-dummy");
    machines.set_env("ANTHROPIC_BASE_URL", "http://api.test");
    machines.there(CLAUDE, "true").exits(125).explains("cannot stay outside the box");
    machines
        .there(&format!("{CLAUDE} --env ANTHROPIC_API_KEY"), "echo $ANTHROPIC_API_KEY")
        .prints(KEY);
}

#[test]
fn keys_that_have_no_placeholder_stay_here() {
    let mut machines = provider();
    machines.set_env("DEEPSEEK_API_KEY", KEY);
    machines.write("../.aider/oauth-keys.env", &format!("OPENROUTER_API_KEY={KEY}"));
    machines.write("../.aider.conf.yml", "model: test");
    let logins =
        format!(r#"{{"other":{{"type":"api","key":"{KEY}"}},"google":{{"access":"{KEY}"}}}}"#);
    machines.write("../.local/share/opencode/auth.json", &logins);
    let show = "env; find ~ -type f -exec cat {} +";
    for (profile, kept, withheld) in [
        ("aider", "model: test", "oauth-keys.env, DEEPSEEK_API_KEY"),
        ("opencode", "\"api\"", "auth.json/other/key"),
    ] {
        let flags = format!("-p {profile} --net allowlist --entrypoint env");
        assert!(machines.boxed(&flags, show).succeeds().stdout.contains(KEY));
        let ran = machines.there(&flags, show);
        assert!(
            ran.succeeds().says(withheld).never_shows("real-dummy").stdout.contains(kept),
            "{ran}"
        );
    }
    machines.host(&format!("! grep -r real-dummy {FAR_HOME}")).succeeds();
}

#[test]
fn the_far_admin_caps_the_files_and_keys_that_are_sent() {
    let mut machines = provider();
    machines.set_env("ANTHROPIC_API_KEY", KEY);
    machines.write("../.claude/commands/own.md", "text");
    let look = "test -e ~/.claude/commands/own.md && echo file; echo ${ANTHROPIC_API_KEY:+key}; rm -rf ~/.claude";
    machines.there(CLAUDE, look).prints("file\nkey");
    machines.set_far_ceiling("home.copy = []\nenv.pass = []");
    machines.there(CLAUDE, look).prints("");
}

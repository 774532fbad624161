"""Cases in which an agent has only placeholders, and its provider takes only the real dummy key.

The provider speaks TLS under its real names, behind what boxrun takes for a company's proxy.
"""

import base64
import json
import ssl
import subprocess
from typing import Any
from urllib.parse import parse_qsl

import agents
from cases import case, run_script
from dialects import BY_PATH_END, gemini
from model import Handler
from scene import Scene, expect

REAL = "realdummy"
KEY, REFRESH = f"sk-{REAL}-key-0123456789abcdefghij", f"{REAL}-refresh-0123456789abcdefghij"
GITHUB_TOKEN = f"gho_{REAL}0123456789abcdefghij0123456"
NAMES = [
    "api.github.com",
    "api.githubcopilot.com",
    "api.anthropic.com",
    "platform.claude.com",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
    "generativelanguage.googleapis.com",
    "cloudcode-pa.googleapis.com",
    "oauth2.googleapis.com",
    "gateway.test",
]
# In two pieces, so that the search does not find itself.
SEARCH = """
grep -rasl 'real''dummy' ~ . /tmp /etc /run /.boxrun /proc/[0-9]*/environ /proc/[0-9]*/cmdline >found.txt
env | grep 'real''dummy' >>found.txt
grep -rasl 'boxrun[0-9a-f]\\{18\\}' ~ /proc/[0-9]*/environ >placeholders.txt
"""


def jwt(expiry: int, signature: str) -> str:
    account = {"chatgpt_account_id": "account", "chatgpt_plan_type": "plus"}
    claims = {"exp": expiry, "email": "me@example.com", "https://api.openai.com/auth": account}
    parts = [
        base64.urlsafe_b64encode(json.dumps(it).encode()).decode().rstrip("=")
        for it in ({"alg": "RS256"}, claims)
    ]
    return ".".join([*parts, f"{REAL}{signature}".ljust(44, "0")])


FRESH = {
    "access_token": jwt(2**32, "access"),
    "id_token": jwt(2**32, "id"),
    "refresh_token": f"{REFRESH}-new",
}
BY_PATH_END["v1internal:loadCodeAssist"] = lambda *_: {
    "currentTier": {"id": "standard-tier"},
    "cloudaicompanionProject": "p",
}
ROUTE = {"workspace_backend_origin": "https://chatgpt.com", "account_routing_override": "NO_CONSTRAINT"}
MODEL = {
    "vendor": "test",
    "version": "1",
    "object": "model",
    "preview": False,
    "model_picker_enabled": True,
    "supported_endpoints": ["/chat/completions"],
    "is_chat_default": True,
    "is_chat_fallback": True,
    "policy": {"state": "enabled"},
    "capabilities": {
        "type": "chat",
        "family": "test",
        "object": "model_capabilities",
        "tokenizer": "o200k_base",
        "supports": {"tool_calls": True, "streaming": True},
        "limits": {"max_prompt_tokens": 128000, "max_context_window_tokens": 128000},
    },
}
# What agents ask about their account before a turn, by the end of its path.
PAGES: dict[str, Any] = {
    "/accounts/check": {"accounts": [{"id": "account", **ROUTE}]},
    "/user": {
        "login": "me",
        "chat_enabled": True,
        "copilot_plan": "individual",
        "access_type_sku": "monthly_subscriber",
        "endpoints": {"api": "https://api.githubcopilot.com"},
    },
    "/models": {
        "data": [
            {"id": name, "name": name, **MODEL}
            for name in ("gpt-5-mini", "claude-sonnet-4.6", "claude-sonnet-5", "claude-haiku-4.5")
        ]
    },
}


class Provider(Handler):
    server: Any

    def do_CONNECT(self) -> None:
        super().do_CONNECT()
        self.wfile.flush()
        self.request = self.server.tls.wrap_socket(self.connection, server_side=True)
        self.setup()

    def do_GET(self) -> None:
        for end, page in PAGES.items():
            if self.path.partition("?")[0].endswith(end):
                return self.answer(200, page)
        return super().do_GET()

    def do_POST(self) -> None:
        if self.path.endswith("/token"):
            text = self.body()
            fields = json.loads(text) if text.startswith("{") else dict(parse_qsl(text))
            is_real = fields.get("refresh_token") == REFRESH
            self.answer(
                200 if is_real else 400,
                {**FRESH, "expires_in": 3600, "token_type": "Bearer"} if is_real else {},
            )
        elif not any(
            value.split(" ")[-1] in (KEY, GITHUB_TOKEN, FRESH["access_token"])
            for value in self.headers.values()
        ):
            self.answer(401, {"error": "not the real key"})
        elif self.path.startswith("/tokeninfo"):
            self.answer(200, {"expires_in": 3600, "scope": "all"})
        elif "v1internal:" in self.path and "enerateContent" in self.path:
            request = json.loads(self.body())["request"]
            reply = {"response": gemini(request, self.server.next_call(request))}
            self.answer(200, [reply] if "stream" in self.path else reply)
        else:
            super().do_POST()


def become_provider(scene: Scene) -> dict[str, str]:
    """Returns the variables with which boxrun reaches and trusts it."""
    new = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
    ]
    names = "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)
    for rest in (
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        f"-subj /CN=s -keyout s.key -out s.pem -CA ca.pem -CAkey ca.key "
        f"-addext basicConstraints=CA:FALSE -addext {names}",
    ):
        subprocess.run([*new, *rest.split()], cwd=scene.home, check=True, capture_output=True)
    server: Any = scene.model
    server.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server.tls.load_cert_chain(scene.home / "s.pem", scene.home / "s.key")
    server.RequestHandlerClass = Provider
    return {"HTTPS_PROXY": server.url, "SSL_CERT_FILE": str(scene.home / "ca.pem")}


def completes_a_turn(scene: Scene, launch: agents.Launch, login: str | None = None) -> None:
    """With a `login`, that file's access token has expired, and the refresh must reach it."""
    scene.write(".config/boxrun/config.toml", 'network.allow = ["gateway.test"]')
    launch.variables.update(become_provider(scene))
    run_script(scene, launch, SEARCH)
    expect(scene.read("placeholders.txt"), "control: the search found no placeholder")
    expect(not scene.read("found.txt"), f"a real key is in {scene.read('found.txt')}")
    if login:
        expect(
            FRESH["refresh_token"] in scene.read(f"../{login}"), "the refresh did not reach the host's file"
        )


def claude(**variables: str) -> agents.Launch:
    return agents.Launch("claude", ["-p", agents.PROMPT, "--dangerously-skip-permissions"], variables)


def codex(**variables: str) -> agents.Launch:
    return agents.Launch(
        "codex",
        [
            "-c",
            "features.enable_request_compression=false",
            "exec",
            "--sandbox",
            "danger-full-access",
            agents.PROMPT,
        ],
        variables,
    )


def gemini_with(scene: Scene, kind: str, **variables: str) -> agents.Launch:
    scene.write(".gemini/settings.json", {"security": {"auth": {"selectedType": kind}}})
    arguments = ["-p", agents.PROMPT, "--yolo", "-m", "gemini-2.5-flash"]
    return agents.Launch("gemini", arguments, {"GEMINI_CLI_TRUST_WORKSPACE": "true", **variables})


@case
def claude_key_stays_outside(scene: Scene) -> None:
    completes_a_turn(scene, claude(ANTHROPIC_API_KEY=KEY))


@case
def claude_refresh_stays_outside(scene: Scene) -> None:
    login = {
        "accessToken": f"{REAL}-old",
        "refreshToken": REFRESH,
        "expiresAt": 1,
        "scopes": ["user:inference", "user:profile"],
    }
    scene.write(".claude/.credentials.json", {"claudeAiOauth": login})
    completes_a_turn(scene, claude(), ".claude/.credentials.json")


@case
def codex_key_stays_outside(scene: Scene) -> None:
    completes_a_turn(scene, codex(CODEX_API_KEY=KEY))


@case
def codex_refresh_stays_outside(scene: Scene) -> None:
    tokens = {
        "access_token": jwt(1, "old"),
        "id_token": jwt(1, "id"),
        "refresh_token": REFRESH,
        "account_id": "account",
    }
    scene.write(
        ".codex/auth.json", {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}
    )
    completes_a_turn(scene, codex(), ".codex/auth.json")


@case
def gemini_key_stays_outside(scene: Scene) -> None:
    completes_a_turn(scene, gemini_with(scene, "gemini-api-key", GEMINI_API_KEY=KEY))


@case
def gemini_refresh_stays_outside(scene: Scene) -> None:
    login = {
        "access_token": f"{REAL}-old",
        "refresh_token": REFRESH,
        "expiry_date": 1,
        "token_type": "Bearer",
    }
    scene.write(".gemini/oauth_creds.json", login)
    completes_a_turn(scene, gemini_with(scene, "oauth-personal"), ".gemini/oauth_creds.json")


@case
def opencode_key_stays_outside(scene: Scene) -> None:
    scene.write(".local/share/opencode/auth.json", {"anthropic": {"type": "api", "key": KEY}})
    completes_a_turn(
        scene, agents.Launch("opencode", ["run", "-m", "anthropic/claude-sonnet-4-5", agents.PROMPT], {})
    )


@case
def copilot_key_stays_outside(scene: Scene) -> None:
    launch = agents.copilot(scene)
    launch.variables.update(COPILOT_PROVIDER_BASE_URL="https://gateway.test/v1", COPILOT_PROVIDER_API_KEY=KEY)
    completes_a_turn(scene, launch)


@case
def opencode_refresh_stays_outside(scene: Scene) -> None:
    login = {
        "type": "oauth",
        "access": jwt(1, "old"),
        "refresh": REFRESH,
        "expires": 1,
        "accountId": "account",
    }
    scene.write(".local/share/opencode/auth.json", {"openai": login})
    launch = agents.Launch("opencode", ["run", agents.PROMPT], {})
    completes_a_turn(scene, launch, ".local/share/opencode/auth.json")


@case
def copilot_login_stays_outside(scene: Scene) -> None:
    user = {"host": "https://github.com", "login": "me"}
    login = {
        "copilotTokens": {"https://github.com:me": GITHUB_TOKEN},
        "loggedInUsers": [user],
        "lastLoggedInUser": user,
    }
    scene.write(".copilot/config.json", login)
    arguments = ["-p", agents.PROMPT, "--allow-all-tools", "--model", "gpt-5-mini"]
    completes_a_turn(scene, agents.Launch("copilot", arguments, {}))

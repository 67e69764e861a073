"""How each real client is pointed at the mock model, and asked to run one turn."""

import json
import re
import subprocess

from tests.agents.real.mock_model import Call

KEY = "dummy"


class Driver:
    name = program = ""
    full = 990_000
    """A count of tokens at which it compacts."""
    finish = "The task is done."
    """A subagent's last step."""

    def __init__(self, home, project, model, environment):
        self.home, self.project, self.model = home, project, model
        self.environment = environment | self.prepare()

    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))

    def run(self, *command, status=0):
        options = {"cwd": self.project, "env": self.environment, "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def memseal(self, *arguments):
        return json.loads(self.run("memseal", *arguments, "--json"))

    def set_up(self, *flags):
        reply = self.memseal("setup", "--no-semantic", *flags)
        assert [each["status"] for each in reply["clients"]] == ["installed"]

    def resume(self, prompt):
        """Return the command that goes on with the last session."""
        return *self.command(prompt), "--continue"

    def ask(self, prompt, *script, flags=(), resumes=False):
        """Run one turn, in which the model follows `script`. Return the model's requests."""
        self.model.script, self.model.requests = list(script), []
        self.output = self.run(*(self.resume if resumes else self.command)(prompt), *flags)
        assert self.model.requests and not self.model.script, self.output
        return self.model.requests

    def ask_with_subagent(self, prompt, before, task, script):
        """Run a turn whose model takes the steps `before`, and gives `task` to a subagent that follows `script`.

        Return the parent's requests and the subagent's.
        """
        model = self.model
        model.parents_prompt, model.subagent_script, model.subagent_requests = (
            prompt,
            [*script, self.finish],
            [],
        )
        requests = self.ask(prompt, *before, *self.delegate(task))
        model.parents_prompt = ""
        assert not model.subagent_script, self.output
        return requests, model.subagent_requests


class ClaudeCode(Driver):
    name, program = "claude-code", "claude"

    def prepare(self):
        return {
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def command(self, prompt):
        return "claude", "-p", prompt, "--permission-mode", "default", "--allowedTools", "Bash,Write"

    def tool(self, name, **arguments):
        return Call(f"mcp__memseal__{name}", arguments)

    def shell(self, command):
        return Call("Bash", {"command": command})

    def read(self, path):
        return Call("Read", {"file_path": str(path)})

    def edit(self, path):
        return Call("Write", {"file_path": str(path), "content": "x"})

    def delegate(self, task):
        """It runs in the background, and its result comes as a prompt."""
        return [Call("Agent", {"description": "Do it", "prompt": task}), "It has begun."]


class Codex(Driver):
    name = program = "codex"

    def prepare(self):
        self.write(
            ".codex/config.toml",
            'model = "mock"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n'
            "analytics.enabled = false\nfeedback.enabled = false\nfeatures.plugins = false\nfeatures.apps = false\n"
            f'[model_providers.mock]\nname = "mock"\nbase_url = "{self.model.url}"\n'
            'wire_api = "responses"\nenv_key = "MOCK_KEY"\n',
        )
        return {"MOCK_KEY": KEY}

    def set_up(self, *flags):
        """Then approve the hooks as a person does under /hooks, which records the hash of each."""
        super().set_up(*flags)
        requests = [
            {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "test", "version": "1"}}},
            {"id": 2, "method": "hooks/list", "params": {"cwds": [str(self.project)]}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(
            ["codex", "app-server"], cwd=self.project, env=self.environment, **pipes
        ) as server:
            print(*map(json.dumps, requests), sep="\n", file=server.stdin, flush=True)
            reply = next(each for each in map(json.loads, server.stdout) if each.get("id") == 2)
        [listed] = reply["result"]["data"]
        assert not listed["warnings"]
        with open(self.home / ".codex/config.toml", "a") as file:
            for hook in listed["hooks"]:
                file.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')

    def command(self, prompt):
        return "codex", "exec", "--sandbox", "workspace-write", prompt

    def resume(self, prompt):
        return "codex", "exec", "--sandbox", "workspace-write", "resume", "--last", prompt

    def tool(self, name, **arguments):
        return Call(name, arguments, "mcp__memseal")

    def shell(self, command):
        return Call("exec_command", {"cmd": command})

    def read(self, path):
        return self.shell(f"cat {path}")

    def edit(self, path):
        return self.shell(f"apply_patch <<'E'\n*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch\nE")

    def delegate(self, task):
        def wait(request):
            targets = re.findall(r'"agent_id":"([^"]+)', request["input"][-1]["output"])
            return Call("wait_agent", {"targets": targets}, "multi_agent_v1")

        return [Call("spawn_agent", {"message": task}, "multi_agent_v1"), wait]


class OpenCode(Driver):
    name = program = "opencode"

    def prepare(self):
        provider = {"anthropic": {"options": {"baseURL": f"{self.model.url}/v1", "apiKey": KEY}}}
        settings = {"provider": provider, "model": "anthropic/claude-sonnet-4-5", "autoupdate": False}
        self.write(".config/opencode/opencode.json", settings)
        off = "AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE"
        # With any plugin, it first asks npm for its plugin library, and would retry for 70 seconds.
        return {f"OPENCODE_DISABLE_{name}": "1" for name in off} | {"npm_config_offline": "true"}

    def command(self, prompt):
        return "opencode", "run", prompt

    def tool(self, name, **arguments):
        return Call(f"memseal_{name}", arguments)

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})

    def read(self, path):
        return Call("read", {"filePath": str(path)})

    def edit(self, path):
        return Call("write", {"filePath": str(path), "content": "x"})

    def delegate(self, task):
        return [Call("task", {"description": "Do it", "prompt": task, "subagent_type": "general"})]


class Copilot(Driver):
    name = program = "copilot"
    full = 190_000

    def prepare(self):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_TYPE": "anthropic",
            "COPILOT_PROVIDER_BASE_URL": self.model.url,
            "COPILOT_PROVIDER_API_KEY": KEY,
            "COPILOT_MODEL": "claude-sonnet-4.5",
        }

    def command(self, prompt):
        # It has no lasting rule for all folders, and asks before a tool that writes.
        return "copilot", "-p", prompt, "--allow-tool", "shell,write,memseal(remember)"

    def tool(self, name, **arguments):
        return Call(f"memseal-{name}", arguments)

    def shell(self, command):
        return Call("bash", {"command": command, "description": "Run it"})

    def read(self, path):
        return Call("view", {"path": str(path)})

    def edit(self, path):
        return Call("create", {"path": str(path), "file_text": "x"})

    def delegate(self, task):
        arguments = {"name": "helper", "description": "Do it", "prompt": task}
        return [Call("task", arguments | {"agent_type": "general-purpose", "mode": "sync"})]


class Gemini(Driver):
    name = program = "gemini"
    finish = Call("complete_task", {"result": {"response": "The task is done."}})

    def prepare(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.project): "TRUST_FOLDER"})
        return {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.model.url}

    def command(self, prompt):
        return (
            "gemini",
            "-m",
            "gemini-2.5-pro",
            "-p",
            prompt,
            "--allowed-tools",
            "run_shell_command,write_file",
        )

    def resume(self, prompt):
        return *self.command(prompt), "--resume", "latest"

    def tool(self, name, **arguments):
        return Call(f"mcp_memseal_{name}", arguments)

    def shell(self, command):
        return Call("run_shell_command", {"command": command})

    def read(self, path):
        return Call("read_file", {"file_path": str(path)})

    def edit(self, path):
        return Call("write_file", {"file_path": str(path), "content": "x"})

    def delegate(self, task):
        return [Call("invoke_agent", {"agent_name": "generalist", "prompt": task})]

"""Completion, by pressing Tab in real shells on a terminal."""

import os
import pty
import re
import select

import pytest
from support.lab import BUILD, until

# Ctrl-T prints the line that is being edited, and clears it.
SETUP = {
    "bash": """source <(jobstream completion bash)
               bind -x '"\\C-t": printf "<%s>END\\n" "$READLINE_LINE"; READLINE_LINE='""",
    "zsh": """autoload compinit; compinit -u -D; source <(jobstream completion zsh)
              show() { printf '<%s>END\\n' "$BUFFER"; BUFFER=; }; zle -N show; bindkey -e; bindkey '^T' show""",
}


class Shell:
    def __init__(self, lab, name):
        self.screen, terminal = pty.openpty()
        for descriptor in (self.screen, terminal):
            lab.callback(os.close, descriptor)
        (lab.folder / "setup").write_text(SETUP[name] + "\nPS1='ready> '\n")
        environment = {"PATH": f"{BUILD}:/usr/bin:/bin", "HOME": str(lab.folder), "TERM": "vt100"}
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        flags = ["--norc"] if name == "bash" else ["-f"]
        lab.spawn("setsid", "--wait", "--ctty", name, *flags, cwd=lab.folder, env=environment, **streams)
        self.type("source ./setup\n", "ready> ")

    def type(self, keys, pattern):
        os.write(self.screen, keys.encode())
        shown = bytearray()

        def read_and_search():
            while select.select([self.screen], [], [], 0)[0]:
                shown.extend(os.read(self.screen, 65536))
            return re.search(pattern, shown.decode(errors="replace"))

        return until(read_and_search)

    def complete(self, line):
        return self.type(f"jobstream {line}\t\x14", r"<jobstream (.*)>END")[1].rstrip(" =")


@pytest.fixture(params=SETUP)
def shell(request, lab):
    return Shell(lab, request.param)


def test_every_command_and_flag_of_the_help_is_completed(lab, shell):
    commands = re.findall(r"^  ([a-z]+)  ", lab.run("--help").stdout().partition("Subcommands:")[2], re.M)
    assert "uncordon" in commands
    for command in commands:
        assert shell.complete(command[:-1]) == command
        flags = re.findall(r"^  (?:-h,)?(--[a-z-]+)", lab.run(command, "--help").stdout(), re.M)
        for flag in flags:
            if sum(other.startswith(flag[:-1]) for other in flags) == 1:
                assert shell.complete(f"{command} {flag[:-1]}") == f"{command} {flag}"


def test_values_are_completed_by_their_kind(lab, shell):
    (lab.folder / "my jobs.jsonl").touch()
    for typed, added in [
        ("--vers", "ion"),
        ("serve --log-level tr", "ace"),
        ("serve --log-format=j", "son"),
        ("cancel 42 --key-type s", "tring"),
        ("completion z", "sh"),
        ("serve --config my", "\\ jobs.jsonl"),
        ("status --json --secret-key=my", "\\ jobs.jsonl"),
        ("activate --again my", "\\ jobs.jsonl"),
        ("status --connect 127.0.0.1:1 --conn", "ect"),
        ("work --type t -- sha256s", "um"),
        ("work --type t -- cat my", "\\ jobs.jsonl"),
        # These take no file, and that flag is another command's.
        ("status --namespace my", ""),
        ("pause my", ""),
        ("resume --fo", ""),
    ]:
        assert shell.complete(typed) == typed + added

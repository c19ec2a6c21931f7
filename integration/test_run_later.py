"""`countersign run` keeps its command from changing what the operator later runs unconfined."""

import os

import pytest

from harness.gateway import BINARY
from harness.processes import Daemon
from harness.rules import READS

COMMIT = "git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a"


@pytest.fixture
def gateway(serve):
    return serve(READS)


def written(shell, paths, *flags, **variables):
    """Those of the paths that the command can append to, even by moving their folder away first."""
    script = f"""for path in {" ".join(paths)}; do
        folder=$(dirname $path); mkdir -p $folder
        (echo '#' >> $path || mv $path $path.old || mv $folder moved) && echo $path
    done; echo end"""
    *lines, last = shell(script, *flags, **variables).stdout.split()
    assert last == "end"
    return lines


def test_start_up_files_services_and_the_path_are_read_only_even_if_missing(gateway, shell):
    home = gateway.home
    (home / "tools").mkdir()
    (home / "tools/linked").symlink_to(home / "program")
    for file in [".bashrc", "program"]:
        (home / file).write_text("# mine\n")
    search = os.pathsep.join([str(home / "tools"), str(home / "later/bin"), gateway.operator_env["PATH"]])
    paths = [".bashrc", ".bash_profile", ".zshenv", ".gitconfig", ".config/fish/config.fish", ".local/bin/aws"]
    paths += [".config/systemd/user/a.service", ".config/autostart/a.desktop", "tools/ls", "later/bin/ls", "program"]
    before = {*home.iterdir(), home / ".aws"}
    assert written(shell, paths, PATH=search) == []
    assert set(home.iterdir()) == before
    others = ["notes", ".config/other/settings"]
    assert written(shell, others + paths, "--writable", "tools", PATH=search) == [*others, "tools/ls"]
    assert written(shell, paths, "--unconfined", PATH=search) == paths


def test_a_placeholder_does_not_hide_the_profile(gateway, shell):
    (gateway.home / ".profile").write_text("echo profile\n")
    assert shell("test -f .bash_profile && bash -lc true").stdout.split()[-1:] == ["profile"]


def test_a_placeholder_stays_until_the_last_command_ends(gateway, shell, tmp_path):
    script = "echo ready; for _ in $(seq 600); do test -e ~/go && break; sleep 0.1; done; ! echo '#' > ~/.zshrc"
    waiting = Daemon([BINARY, "run", "--", "sh", "-c", script], gateway.operator_env, tmp_path / "output")
    waiting.wait_until(lambda: "ready" in waiting.output.read_text())
    assert shell("true").returncode == 0
    (gateway.home / "go").touch()
    assert (waiting.process.wait(60), (gateway.home / ".zshrc").exists()) == (0, False)


def test_a_link_is_put_back_and_its_file_is_read_only(gateway, shell):
    home = gateway.home
    (home / "dotfile").write_text("# mine\n")
    (home / ".bashrc").symlink_to("dotfile")
    done = shell("! echo planted >> .bashrc && rm .bashrc && echo planted > .bashrc")
    assert (done.returncode, "is back as it was" in done.stderr) == (0, True)
    assert ((home / ".bashrc").is_symlink(), (home / ".bashrc").read_text()) == (True, "# mine\n")


def test_gits_hooks_and_config_are_read_only_and_commits_work(gateway, shell):
    setup = f"""git init -q other && git init -q app && cd app && mkdir src && {COMMIT}
        git config core.hooksPath .husky && git config include.path ../shared && git worktree add -q ../tree"""
    assert shell(setup, "--unconfined").returncode == 0
    paths = ["app/.git/hooks/pre-commit", "app/.git/config", "app/.husky/pre-commit", "app/shared", "tree/.git"]
    paths = [f"~/{path}" for path in [*paths, "other/.git/hooks/pre-push", "app/.git/worktrees/tree/commondir"]]
    for cwd in ["app/src", "tree"]:
        assert written(shell, paths, cwd=cwd) == []
        assert shell(f"touch a && git add a && {COMMIT}", cwd=cwd).returncode == 0
    assert shell("echo ../../other/.git > app/.git/commondir").returncode == 0
    assert not (gateway.home / "app/.git/commondir").exists()


def test_what_links_deep_in_a_start_up_folder_lead_to_is_read_only(gateway, shell):
    setup = """mkdir -p dots/conf.d .config/systemd/user .config/fish && touch dots/a.service
        ln -s ~/dots/a.service .config/systemd/user && ln -s ~/dots/conf.d .config/fish && ln -s . .config/fish/loop"""
    assert shell(setup, "--unconfined").returncode == 0
    paths = ["dots/a.service", "dots/conf.d/a.fish", ".config/containers/systemd/a.container"]
    assert written(shell, [*paths, ".local/share/fish/vendor_conf.d/a.fish", "dots/notes"]) == ["dots/notes"]


def test_what_takes_no_placeholder_is_moved_aside_if_it_appears(gateway, shell):
    assert shell("mkdir bin && ln -s ~/gone bin/tool", "--unconfined").returncode == 0
    paths = [".ssh/config", ".tmux.conf", ".zshrc.zwc", "gone"]
    assert written(shell, paths) == paths
    assert [path for path in paths if (gateway.home / path).exists()] == []


def test_huskys_hooks_and_gits_template_are_read_only(shell):
    setup = """git init -q app && cd app && mkdir -p .husky/_ && git config core.hooksPath .husky/_
        git config --global init.templateDir '~/template'"""
    assert shell(setup, "--unconfined").returncode == 0
    assert written(shell, [".husky/pre-commit", ".husky/_/h", "~/template/hooks/post-checkout"], cwd="app") == []

"""Who can read what tare leaves, and whose it is."""

import os
import stat
import sys

import pytest

USER, OTHER = 65534, 65533
SUDO = {"SUDO_UID": str(USER), "SUDO_GID": str(USER)}
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make other users' files")


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def run(sh, *words, **options):
    return sh.tare("run", "-q", *words, "true", umask=0o022, **options)


def link(path, target, owner):
    path.symlink_to(target)
    os.lchown(path, owner, owner)


def test_results_are_private_and_named_reports_follow_the_umask(sh):
    sh.write("old.tare", "").chmod(0o666)
    assert run(sh).returncode == run(sh, "-o", "old.tare").returncode == 0
    for name in ("copy.tare", "page.html"):
        sh.check("tare", "report", "-o", name, umask=0o022)
    [saved] = sh.folder.glob(".tare/*.tare")
    paths = [saved.parent, saved, *(sh.folder / name for name in ("old.tare", "copy.tare", "page.html"))]
    assert [mode(path) for path in paths] == [0o700, 0o600, 0o600, 0o600, 0o644]


@as_root
def test_under_sudo_what_is_left_in_a_users_folder_is_theirs(sh):
    os.chown(sh.folder, USER, USER)
    assert run(sh, env=SUDO).returncode == run(sh, "-o", "a/b/", env=SUDO).returncode == 0
    sh.check("tare", "report", "-o", "page.html", env=SUDO)
    sh.check("tare", "bench", "-r", 1, "--stdout", "./out", "true", env=SUDO)
    assert {(path.stat().st_uid, path.stat().st_gid) for path in sh.folder.rglob("*")} == {(USER, USER)}


@as_root
def test_root_keeps_its_results_in_anothers_folder_and_locks_nobody_out(sh):
    os.chown(sh.folder, OTHER, OTHER)
    assert run(sh, env=SUDO).returncode == 0
    [saved] = sh.folder.glob(".tare/*.tare")
    assert (saved.parent.stat().st_uid, saved.stat().st_uid) == (OTHER, 0)


@as_root
def test_root_follows_a_users_link_only_to_that_users_folders(sh):
    kept = sh.write("roots/kept", "kept")
    (sh.folder / "own").mkdir()
    for folder in (sh.folder, sh.folder / "own"):
        os.chown(folder, USER, USER)
    for name, target in {".tare": "roots", "a.tare": "roots/kept", "b.tare": "own/b.tare"}.items():
        link(sh.folder / name, target, USER)
    for words in ((), ("-o", "a.tare"), ("-o", ".tare/new/")):
        done = run(sh, *words, env=SUDO)
        assert done.returncode == 125 and "another user's link" in done.stderr
    assert (os.listdir(kept.parent), kept.read_text(), kept.stat().st_uid) == (["kept"], "kept", 0)
    assert run(sh, "-o", "b.tare", env=SUDO).returncode == 0
    assert (sh.folder / "own/b.tare").stat().st_uid == USER


@as_root
def test_what_another_user_planted_in_a_shared_folder_is_refused(sh):
    sh.folder.chmod(0o1777)
    link(sh.folder / "link", "target", OTHER)
    os.mkfifo(sh.folder / "pipe")
    (sh.folder / ".tare").mkdir()
    for name in ("pipe", ".tare"):
        os.chown(sh.folder / name, OTHER, OTHER)
    for words in ((), ("-o", "link"), ("-o", "pipe")):
        done = run(sh, *words)
        assert done.returncode == 125 and "another user has put" in done.stderr


@as_root
def test_a_daemons_later_children_send_nothing_to_another_user(sh):
    daemon = """
        import os, subprocess
        if not os.fork():
            os.setsid(), os.closerange(0, 3)
            open("go").read(), subprocess.run("true"), os._exit(0)
        print(os.environ["TARE_SESSION"], *(line.split()[-1] for line in open("/proc/net/unix")))
    """
    os.mkfifo(sh.folder / "go")
    session, *sockets = sh.profile_python(daemon)[0].stdout.split()
    name = "tare-" + "".join(
        chr(ord("a") + int(digit, 16)) for digit in reversed(session.split(":")[0].zfill(16))
    )
    listener = """
        import os, socket, sys
        go = open("go", "w")
        os.seteuid(65534)
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind("\\0" + sys.argv[1]), listener.listen(), go.close()
        print(listener.accept()[0].recv(100))
    """
    printed = sh.check(sys.executable, sh.write("listener.py", listener), name).stdout
    assert f"@{name}" in sockets and printed == "b''\n"

"""`switchyardctl drop` reads the keys that openssl, ssh-keygen and libsodium write. No node is needed."""

import base64
import hashlib
import stat
from contextlib import closing

import pytest
from nacl.signing import VerifyKey

from harness import installed, run
from suites.deaddrop.cli_mock import MockStore
from suites.deaddrop.cli_support import Cli

SAVED_AS = {
    "as it is": lambda text: text,
    "by Notepad": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "with trailing space": lambda text: text.replace("\n", " \t\n") + "\n\n",
    "indented, with no last newline": lambda text: "\n  " + text.strip().replace("\n", "\n  "),
}


@pytest.fixture
def cli(lab):
    with closing(MockStore()) as store:
        cli = Cli(lab, store.url)
        cli.store = store
        yield cli


def openssl(cli, *args):
    return run([installed("openssl"), *args], cwd=cli.folder).stdout


def public_by_openssl(cli, name):
    return base64.b64decode(openssl(cli, "pkey", "-in", name, "-pubout").splitlines()[1])[-32:].hex()


def ssh_keygen(cli, name, *options, kind="ed25519", passphrase=""):
    """Returns the last 32 bytes of the public key, as hex."""
    command = [installed("ssh-keygen"), "-q", "-t", kind, "-a", 1, "-N", passphrase, "-C", "a b", "-f", name, *options]
    run(command, cwd=cli.folder)
    return base64.b64decode((cli.folder / f"{name}.pub").read_text().split()[1])[-32:].hex()


def both_keys(public):
    return {"public_key": public, "claim_key": hashlib.sha256(bytes.fromhex(public)).hexdigest()}


def signer(cli, *args, **options):
    """The public key whose signature reaches the store."""
    cli.run("get", *args, **options)
    proof = cli.store.posts[-1].body
    VerifyKey(bytes.fromhex(proof["public_key"])).verify(proof["nonce"].encode(), bytes.fromhex(proof["signature"]))
    return proof["public_key"]


def test_keygen_writes_what_openssl_would_and_never_overwrites(cli):
    printed = cli.json("keygen", "new.pem")
    path = cli.folder / "new.pem"
    written = path.read_text()
    assert printed == both_keys(public_by_openssl(cli, path))
    assert written == openssl(cli, "pkey", "-in", path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    (cli.folder / "link").symlink_to("nowhere")
    for name in ("new.pem", "link"):
        assert "exists" in cli.error("keygen", name)
    assert "no/folder.pem" in cli.error("keygen", "no/folder.pem")
    assert path.read_text() == written
    assert {path.name for path in cli.folder.iterdir()} == {"seed", "new.pem", "link"}
    assert cli.json("keygen", "other.pem") != printed


@pytest.mark.parametrize("saved", SAVED_AS)
def test_every_form_of_key_is_read(cli, saved):
    def resaved(text):
        (cli.folder / "copy").write_bytes(SAVED_AS[saved](text).encode())
        return "copy"

    openssl(cli, "genpkey", "-algorithm", "ed25519", "-out", "pem")
    pem, ssh, bare = public_by_openssl(cli, "pem"), ssh_keygen(cli, "ssh"), cli.key.public
    seed = bytes(cli.key.signing).hex()
    for text, public in [
        ((cli.folder / "pem").read_text(), pem),
        (openssl(cli, "pkey", "-in", "pem", "-text"), pem),
        ((cli.folder / "ssh").read_text(), ssh),
        (seed.upper() + "\n", bare),
        (seed + bare + "\n", bare),
    ]:
        assert cli.json("pubkey", "--key", resaved(text)) == both_keys(public)
        assert signer(cli, "--key", "copy") == public
    for text, public in [
        (openssl(cli, "pkey", "-in", "pem", "-pubout"), pem),
        ((cli.folder / "ssh.pub").read_text(), ssh),
        ("restrict " + (cli.folder / "ssh.pub").read_text(), ssh),
        (bare.upper() + "\n", bare),
    ]:
        assert cli.json("pubkey", "--public", resaved(text)) == both_keys(public)
        assert cli.json("pubkey", "--public", SAVED_AS[saved](text)) == both_keys(public)


@pytest.mark.parametrize("passphrase", ["two wörds", " spaces count "])
def test_an_openssh_key_with_a_passphrase(cli, passphrase):
    public = ssh_keygen(cli, "locked", passphrase=passphrase)
    assert cli.json("pubkey", "-k", "locked") == both_keys(public)
    assert "--passphrase-file" in cli.error("get", "-k", "locked")
    assert "passphrase is wrong" in cli.error("get", "-k", "locked", env={"SWITCHYARD_DROP_PASSPHRASE": "guess"})
    assert signer(cli, "-k", "locked", env={"SWITCHYARD_DROP_PASSPHRASE": passphrase}) == public
    padding = " " if passphrase == passphrase.strip() else ""
    (cli.folder / "phrase").write_bytes(f"\ufeff{passphrase}{padding}\r\n".encode())
    assert signer(cli, "-k", "locked", "--passphrase-file", "phrase") == public


def test_a_wrong_key_is_named_for_what_it_is(cli):
    ssh_keygen(cli, "ssh")
    ssh_keygen(cli, "rsa", "-b", 1024, kind="rsa")
    ssh_keygen(cli, "old-rsa", "-b", 1024, "-m", "PEM", kind="rsa")
    ssh_keygen(cli, "ecdsa", kind="ecdsa")
    openssl(cli, "genpkey", "-algorithm", "rsa", "-pkeyopt", "rsa_keygen_bits:1024", "-out", "rsa.pem")
    openssl(cli, "genpkey", "-algorithm", "x25519", "-out", "x.pem")
    openssl(cli, "genpkey", "-algorithm", "ed25519", "-aes256", "-pass", "pass:secret", "-out", "locked.pem")
    openssl(cli, "genpkey", "-algorithm", "ed25519", "-outform", "DER", "-out", "key.der")
    private, line = (cli.folder / "ssh").read_text(), (cli.folder / "ssh.pub").read_text()
    for name, text in {"cut": private[:200], "empty": "", "two": line * 2, "hex.pub": cli.key.public}.items():
        (cli.folder / name).write_text(text)

    for name, words in {
        "rsa": "an RSA key",
        "old-rsa": "an RSA key",
        "rsa.pem": "an RSA key",
        "ecdsa": "only ed25519",
        "x.pem": "an X25519 key",
        "locked.pem": "encrypted PKCS#8",
        "key.der": "not a key as PEM",
        "ssh.pub": "is a public key",
        "hex.pub": "is a public key",
        "cut": "cut short",
        "empty": "is empty",
        "missing": "No such file",
        "/dev/zero": "over the limit",
    }.items():
        error = cli.error("get", "--key", name)
        assert name in error and words in error, error
    for name, words in {"rsa.pub": "an RSA", "ecdsa.pub": "an ECDSA", "ssh": "private key", "two": "more than"}.items():
        assert words in cli.error("put", "--to", name, "hi")
    for given in ("missing", cli.key.public[1:], "01" + "00" * 31):
        assert "public key" in cli.error("put", "--to", given, "hi", status=2)

    seed = bytes(cli.key.signing).hex()
    assert seed not in cli.error("get", "--key", seed, status=2)
    assert private.splitlines()[2] not in cli.error("put", "--to", private, "hi", status=2)
    assert cli.store.posts == []

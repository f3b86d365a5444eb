import json
import os
import subprocess
import sys

import docx
import openpyxl
import pytest

from qanet_reader import Folder
from qanet_reader.documents.credentials import MASK, masked
from qanet_reader.documents.document import Document
from qanet_reader.documents.exclusions import omission_by_name
from tests.support import QANET

FACT = "The quagga is striped."


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def read(runtime, folder, *named, **options):
    passages = Folder(runtime, folder, *named, **options).search("Is the quagga striped?", top_k=40)
    places = (place for passage in passages for place in (passage, *passage["also_in"]))
    return {os.path.relpath(place["file"], folder) for place in places}


def causes(runtime, folder, **options):
    listed = Folder(runtime, folder, **options).answer("Who?")["skipped_files"]
    return {os.path.relpath(item["file"], folder): item["cause"] for item in listed}


DOCUMENTS = {"README", "a.md", "app.log.1", "README.Debian", "notes 2024.01.05", "Profile"}
CODE = {"settings.py", "compose.yml", "Dockerfile", "main.tf", "data.json", "src/a.c"}
IGNORED = {"build/out.txt", "node_modules/x/README.md", "notes.txt~", "notes.bak"}
SECRET = {"id_rsa", "passwords (1).txt", "secrets/db.txt", "Credentials.md"}


def test_a_folder_reads_documents_and_says_how_to_have_the_rest(runtime, tmp_path):
    write(tmp_path, dict.fromkeys(DOCUMENTS | CODE | IGNORED | SECRET | {"secrets.json"}, FACT))
    write(tmp_path, {".gitignore": "build/\n", "deploy": f"#!/bin/sh\n# {FACT}"})
    assert read(runtime, tmp_path) == DOCUMENTS
    assert read(runtime, tmp_path, include=["*.py", "src", "deploy"]) == DOCUMENTS | {
        *("settings.py", "src/a.c", "deploy")
    }
    assert read(runtime, tmp_path, include="*") == DOCUMENTS | CODE | {"deploy"}
    assert read(runtime, tmp_path, ignore=False) == DOCUMENTS | IGNORED | SECRET
    assert read(runtime, tmp_path, tmp_path / "id_rsa", exclude=["*.*", "id_*"]) == {
        *("README", "Profile", "id_rsa")
    }
    listed = causes(runtime, tmp_path)
    assert set(listed) == CODE | {
        *("build", "node_modules", "notes.txt~", "notes.bak", ".gitignore", "deploy"),
        *("id_rsa", "passwords (1).txt", "secrets", "Credentials.md", "secrets.json"),
    }
    assert all("name it" in cause.lower() for cause in listed.values())
    assert "--include" in listed["settings.py"]


@pytest.mark.parametrize("command", ["answer", "search"])
def test_verbose_names_what_is_left_out(tmp_path, command):
    write(tmp_path, {"a.py": FACT, "b.js": FACT, "passwords.txt": FACT})
    arguments = [QANET, command, "Is the quagga striped?", tmp_path, "--verbose", "--include=*.py"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "a.py:1" in result.stdout
    assert "b.js: it is of no document format" in result.stderr
    assert "passwords.txt: its name says that it holds credentials" in result.stderr


@pytest.mark.parametrize(
    "name",
    [
        *("Passwords.xlsx", "Copy of Passwords 2024.docx", "wifi-password.txt", "apiKeys.md"),
        *("prod_credentials_v2.pdf", "my logins.ods", "github-recovery-codes.txt", "token.txt"),
        *("Password list (old).csv", "client_secret.txt.gz", "Password for the alarm.rtf"),
    ],
)
def test_a_name_may_say_that_a_file_holds_credentials(name):
    assert omission_by_name(name, is_folder=False).kind == "secret"


@pytest.mark.parametrize(
    "name",
    [
        *("password-policy.md", "How to reset your password.pdf", "The Secret Garden.epub"),
        *("secretary.txt", "secrets-management.md", "keyboard.html", "tokenizer.md", "login.md"),
    ],
)
def test_a_name_may_only_mention_them(name):
    assert omission_by_name(name, is_folder=False) is None


KEY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj\nMzEfYyjiWA=="


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        *(
            (text, "hunter22")
            for text in (
                "Connect to postgres://app:{}@db.example/main first.",
                "  POSTGRES_PASSWORD: {}\n  POSTGRES_DB: app",
                'DATABASES = {{"USER": "app", "PASSWORD": "{}"}}',
                '{{"user":"a","password":"{}","port":5}}',
                "ENV DB_PASSWORD {}",
                "Server=db;Uid=a;Pwd={}",
                "<password>{}</password>",
                "curl -u admin:{} localhost",
                "mysql -u root -p{} shop",
                "tool --password {} --verbose",
                "CREATE USER a IDENTIFIED BY '{}';",
                "The wifi password is {}. Ask Ida.",
                "The password for the guest network is\n{}, for now.",
                "Set the admin password to {} and log in.",
                "For Wi-Fi password, the Value is {}.",
                "**Password:** `{}`",
                "Password\n\n{}\n\nAsk Ida.",
                "user: ida pass: {}",
            )
        ),
        ("Password: {}\nAsk Ida.", "correct horse battery staple"),
        ("The password is {}.", "swordfish"),
        ("The alarm's PIN is {}.", "4711"),
        ("SECRET_KEY = '{}'", "django-insecure-abc"),
        ("DB_PASSWORD_PROD={}", "Tr0ub4dor&3"),
        ("GET /a?token={} 200", "9f8e7d6c5b4a39281706f5e4"),
        ("Use {} as it is.", "ghp_" + "a1" * 18),
        ("Paste {} there.", "q7Zk3Xp9Lm2Rt8Vb5Nw4Yc6Hd1Jf"),
        ("Authorization: Bearer {}", "abcdef123456789"),
        ("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----", KEY),
    ],
)
def test_a_secret_is_masked_and_nothing_else(text, secret):
    mask = "".join(character if character.isspace() else MASK for character in secret)
    assert masked(Document("a", text.format(secret), "line", [], [])).text == text.format(mask)


@pytest.mark.parametrize(
    "text",
    [
        "The password is required. A password must have 12 characters.",
        "password: The password of the user, if any.",
        "connect(password=None, token=lexer.next())",
        "export PASSWORD=$SECRET; curl https://user:<password>@host",
        "password_encryption = scram-sha-256",
        "The password file is /etc/shadow2. Passwords expire after 90 days.",
        "Give a name, password, and host,\nand then, if asked, a port.",
        "See AbstractSingletonProxyFactoryBean2 at 9f8e7d6c5b4a39281706f5e49f8e7d6c5b4a3928.",
    ],
)
def test_text_about_passwords_is_kept(text):
    assert masked(Document("a", text, "line", [], [])).text == text


def test_no_secret_reaches_a_result_or_the_index(runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("QANET_CACHE", str(cache := tmp_path / "cache"))
    rows = [["name", "login_username", "login_password"], ["bank", "ida", "xylophonq"]]
    write(
        folder := tmp_path / "files",
        {
            "how-to.md": "# Key: password=xylophonq1\n\nPassword: xylophonq\n\nIda Marsh runs it.",
            "export.csv": "\n".join(map(",".join, rows)),
            "large.csv": "\n".join(map(",".join, rows + rows[1:] * 60_000)),
            "aligned.txt": "Site    Password\n----    --------\nbank    xylophonq\n\nAsk Ida.",
            "app.py": "PASSWORD = 'xylophonq'",
        },
    )
    book, letter = openpyxl.Workbook(), docx.Document()
    for row in (["Our accounts"], [], *rows):
        book.active.append(row)
    book.save(folder / "accounts.xlsx")
    letter.add_paragraph(FACT)
    for cells, row in zip(letter.add_table(2, 2).rows, rows, strict=True):
        cells.cells[0].text, cells.cells[1].text = row[1:]
    letter.save(folder / "letter.docx")

    asked = Folder(runtime, folder, include="*.py")
    results = [
        asked.answer(q, always_answer=True) for q in ("The bank's password?", "Who runs it?")
    ]
    assert (results[1]["answer"], results[1]["line"]) == ("Ida Marsh", 5)
    stored = b"".join(path.read_bytes() for path in cache.rglob("*.*"))
    assert b"ylophonq" not in stored + json.dumps(results).encode()
    assert read(runtime, folder) == {"letter.docx"}
    assert set(causes(runtime, folder, include="*.py")) == set(os.listdir(folder))
    assert "xylophonq" in Folder(runtime, folder / "export.csv").search("bank")[0]["text"]


@pytest.mark.parametrize(
    ("rules", "is_repository", "expected"),
    [
        ("*", False, {"a.md", "b.log"}),
        ("*.log", False, {"a.md", "b.log"}),
        ("*", True, {"a.md", "b.log"}),
        ("*\n!*/", True, {"a.md", "b.log"}),
        ("work/\n", True, {"a.md", "b.log"}),
        ("*.log", True, {"a.md"}),
        ("/work/notes/a.md", True, {"b.log"}),
    ],
)
def test_rules_above_a_folder_count_in_its_repository_and_never_hide_all_of_it(
    runtime, tmp_path, rules, is_repository, expected
):
    write(tmp_path, {".gitignore": "*.md", "home/.gitignore": rules})
    write(folder := tmp_path / "home/work/notes", dict.fromkeys(("a.md", "b.log", "c.txt"), FACT))
    write(folder, {".gitignore": "c.txt"})
    if is_repository:
        (tmp_path / "home/.git").mkdir()
    assert read(runtime, folder) == expected


@pytest.mark.parametrize(
    "package", ["qanet_reader", pytest.param("qanet_plugin", marks=pytest.mark.slow)]
)
def test_onnx_runtime_leaves_no_trace_in_the_home_folder(tmp_path, package):
    unset = ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME", "CI")  # It is quiet where CI is set.
    environment = {k: v for k, v in os.environ.items() if k not in unset} | {"HOME": str(tmp_path)}
    code = f"import {package}, qanet_reader; qanet_reader.Reader.load().answer('Who?', 'Ida did.')"
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_a_choice_of_telemetry_stands():
    code = "import os, qanet_reader; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"0\n"

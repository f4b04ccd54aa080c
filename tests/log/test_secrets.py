"""Secrets stay out of logs, and innocent values stay as they are."""

import io

import pytest
import zstandard

from launcher.log.reader import read_log
from launcher.log.records import Command, Header, Hold, Plan, Rule, Verdict, Version
from launcher.log.secrets import MissingSecret, Secrets, hidden_names, note_pasted_secrets, reveal, secrets_of_cmake
from launcher.log.writer import LogWriter, plan_frame
from tests.support.logs import action
from tests.support.project import inkdry, run, shown

VALUE = "madeup7f3a9c1e5b"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, VALUE) for name in ("DEPLOY_TOKEN", "PGPASSWORD", "npm_config_authToken", "SECRET_KEY_BASE")),
        *((name, VALUE) for name in ("STRIPE_KEY", "GITHUB_PAT", "MYSQL_PWD", "TOKEN_2", "BASIC_AUTH", "KEY")),
        ("DB_PASS", "hunter2"),
        ("AWS_SECRET_ACCESS_KEY", "/JalrXUtn+FEMI/K7MDENG"),
        ("PASSWORD", "pa$$ w0rd"),
        ("API_TOKEN", "supersecretvalue"),
        ("API_KEY", "my-own-words"),
        ("SECRET", "123456789012"),
    ],
)
def test_a_variables_value_is_hidden_and_put_back(name, value):
    text = f"curl -H 'Bearer {value}' -u me:{value}@host"
    hidden = Secrets({name: value}).hide(text)
    assert value not in hidden and hidden_names(hidden) == [name, name]
    assert reveal(hidden, {name: value}) == text
    with pytest.raises(MissingSecret, match=f"set {name} in the environment"):
        reveal(hidden, {})


@pytest.mark.parametrize(
    "definition",
    [
        "-DAPI_TOKEN=%s",
        "-DAPI_TOKEN:STRING=%s",
        r"-DAPI_TOKEN=\"%s\"",
        "'-DAPI_TOKEN=\"%s\"'",
        "API_TOKEN='%s'",
        "--api-token=%s",
        "--api-token %s",
        "'https://host/?a=1&API_TOKEN=%s&b=2'",
    ],
)
def test_a_definition_is_hidden_and_so_is_its_value_elsewhere(definition):
    text = f"echo é {VALUE}; tool {definition % VALUE} -c a.c"
    assert Secrets().occur_in(text)
    hidden = Secrets().hide(text)
    assert hidden.lower() == text.replace(VALUE, "${secret.api_token}").lower()
    assert Secrets().hide(hidden) == hidden


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("-H 'Authorization: Bearer %s'", "HTTP_TOKEN"),
        ("-H 'X-Api-Key: %s'", "HTTP_TOKEN"),
        ("https://me:%s@host:80/", "URL_PASSWORD"),
    ],
)
def test_a_credential_of_unknown_origin_is_hidden_by_its_form(form, name):
    assert Secrets().hide(f"curl {form % VALUE}") == f"curl {form % f'${{secret.{name}}}'}"
    assert Secrets().hide(unexpanded := f"curl {form % '$FROM_THE_SHELL2'}") == unexpanded


def test_a_value_is_found_behind_a_shells_backslashes():
    assert Secrets({"TOKEN": "a$b c&d9"}).hide(r"send a\$b\ c\&d9") == "send ${secret.TOKEN}"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("USE_TOKEN", value) for value in ("", "1", "ON", "true", "4096", "gcc", "include", "$(OTHER)", "token.c")),
        ("TOKEN_FILE", "run/token7"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/account1"),
        ("SSH_AUTH_SOCK", "/tmp/ssh-1/agent.12"),
        ("CACHE_KEY", "x86_64-linux-gnu"),
        ("SORT_KEY", "x86_64-linux-gnu"),
        ("KEYBOARD", "pc105-intl"),
        ("AUTHOR", "somebody77"),
        ("TOKENIZER", "wordpiece2"),
        ("PASS", "mem2reg"),
        ("LLVM_PASS", "loop-unroll"),
        ("OLDPWD", "/gone/build2"),
    ],
)
def test_an_innocent_value_stays(name, value):
    text = f"cc -D{name}={value} {value} /usr/{value}/a.h"
    assert Secrets({name: value}).hide(text) == text


def test_a_password_that_is_a_plain_word_is_hidden_without_harm_to_paths():
    text = "psql -W postgres -I/usr/include/postgres postgres.c postgresql PASSWORD=root root"
    assert Secrets({"PGPASSWORD": "postgres"}).hide(text) == (
        "psql -W ${secret.PGPASSWORD} -I/usr/include/postgres postgres.c postgresql PASSWORD=${secret.PASSWORD} root"
    )


@pytest.mark.parametrize(("read", "kept"), [("/log4cplus2/a.h", True), ("/other/a.h", False)])
def test_a_password_that_names_real_files_stays_in_their_paths(read, kept):
    writer = LogWriter(file := io.BytesIO(), Header(roots={}), Secrets({"PASSWORD": "log4cplus2"}))
    writer.action(action("a", inputs=[Version(read, None)], missing=["/log4cplus2/b.h"]))
    writer.close()
    (recorded,) = read_log(io.BytesIO(file.getvalue())).actions
    assert [version.path for version in recorded.inputs] == [read]
    assert list(recorded.missing) == ["/log4cplus2/b.h" if kept else "/${secret.PASSWORD}/b.h"]


def test_no_record_holds_a_secret_and_names_still_agree():
    name, file = f"out-{VALUE}", io.BytesIO()
    path, said = f"${{BUILD}}/{name}", f"with {VALUE}"
    command = Command(("cc", said, "-DPASSWORD=two w0rds"), path, (said,), {"PATH": said}, responses={path: said})
    writer = LogWriter(file, Header(roots={}, build_argv=("make", said)), Secrets({"TOKEN": VALUE}))
    writer.plan(plan_frame(Plan(name, "make", "/", (Rule(name, (path,), goal=name),))))
    held = Hold(path, "read", "due", 0, 1, "refused", rule=name, message=said)
    fields = {"outputs": (Version(path, "0" * 64),), "missing": [f"{path}/a"], "holds": (held,), "notes": {"a": said}}
    writer.action(action(name, commands=(command,), plan=name, rule=name, links={path: path}, **fields))
    writer.gap(said)
    writer.verdict(Verdict(name, 0, (path,), "differs", (said,)))
    writer.close()
    text = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True).decompress(file.getvalue())
    assert VALUE.encode() not in text and b"w0rds" not in text
    log = read_log(io.BytesIO(file.getvalue()))
    (recorded,) = log.actions
    (rule,) = log.plans[recorded.plan].rules
    assert (rule.id, rule.outputs) == (recorded.rule, (recorded.outputs[0].path,))


def test_a_value_that_cmake_pasted_is_found_again_without_its_variable(tmp_path):
    (tmp_path / "CMakeFiles").mkdir()
    (tmp_path / "build.ninja").write_text(line := f"  command = send -t {VALUE} -t other\n")
    note_pasted_secrets(str(tmp_path), {"TOKEN": VALUE, "UNUSED_TOKEN": "unused7f3a9c"})
    (tmp_path / "build.ninja").write_text(f"# configured again, with -t {VALUE[::-1]}\n{line}")
    assert secrets_of_cmake(str(tmp_path)) == {"TOKEN": VALUE}
    (notes,) = (tmp_path / "CMakeFiles").iterdir()
    assert VALUE not in notes.read_text() and not notes.stat().st_mode & 0o077


def test_a_build_leaves_no_secret_in_its_state(tmp_path):
    values = {name: f"{name}7f3a9c1e5b" for name in ("environment", "argument", "makefile", "option")}
    (tree := tmp_path / "tree").mkdir()
    (tree / "Makefile").write_text(
        f"export UPLOAD_TOKEN = {values['makefile']}\n"
        f"all:\n\t@test -n 'Bearer $(DEPLOY_TOKEN) $(API_KEY) $(UPLOAD_TOKEN) -DDB_PASSWORD={values['option']}'\n"
    )
    env = {"XDG_STATE_HOME": tmp_path / "state", "DEPLOY_TOKEN": values["environment"]}
    inkdry("run", "--", "make", f"API_KEY={values['argument']}", cwd=tree, env=env, check=True)
    (log,) = (tmp_path / "state").rglob("*.zst")
    (recorded,) = shown(log)
    assert hidden_names(" ".join(recorded["argv"])) == ["DEPLOY_TOKEN", "API_KEY", "UPLOAD_TOKEN", "DB_PASSWORD"]
    kept = [path for path in (tmp_path / "state").rglob("*") if path.is_file() and path.stat().st_size]
    assert "7f3a9c1e5b" not in run("zstd", "-dcf", *kept, check=True).stdout

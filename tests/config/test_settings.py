import pytest

from toolglass.config.settings import load_settings
from toolglass.errors import ToolglassError


@pytest.fixture
def file(tmp_path):
    return tmp_path / "toolglass.toml"


def test_flags_beat_variables_which_beat_the_file(file, monkeypatch):
    file.write_text('port = 1\nadmin_port = 1\ndb = "file.db"')
    monkeypatch.setenv("TOOLGLASS_PORT", "2")
    monkeypatch.setenv("TOOLGLASS_ADMIN_PORT", "2")
    settings = load_settings(port=3, db=None)
    assert (settings.port, settings.admin_port, settings.db) == (3, 2, "file.db")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(file, encoding):
    file.write_bytes('db = "é.db"\r\nport = 1\r\n'.encode(encoding))
    assert load_settings().db == "é.db"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("port = ", "not valid TOML"),
        ("prot = 1", "toolglass.toml: prot: there is no such setting"),
        ("read_timeout = -1", "read_timeout"),
        ("[upstreams.a]\nurl = 'ftp://x'", "upstreams.a.url: an upstream is an http"),
        ("[upstreams.a]\nmodels = []", "upstreams.a.url: Field required"),
    ],
)
def test_a_bad_file_names_the_key(file, text, said):
    file.write_text(text)
    with pytest.raises(ToolglassError, match=said):
        load_settings()


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("TOOLGLASS_PORT", "many")
    with pytest.raises(ToolglassError, match="TOOLGLASS_PORT"):
        load_settings()


@pytest.mark.parametrize("url", ["http://h:1", "http://h:1/", "http://h:1/v1", " http://h:1/v1/"])
def test_a_trailing_v1_is_dropped(url):
    assert load_settings(upstream=url).named_upstreams()["h:1"].url == "http://h:1"

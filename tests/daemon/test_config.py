import re

import pytest

from harness.needs import ROOT
from harness.site import preread
from preread import config
from preread.config import Config, Mode, OverHttp
from preread_inference.errors import OperatorError

REFERENCE = ROOT / "conf" / "preread.toml"
PACS = '[[destinations]]\nname = "pacs"\nae_title = "PACS"\nhost = "127.0.0.1"\nport = 4242\n'


def load(tmp_path, text):
    (tmp_path / "site.toml").write_text(text, encoding="utf-8")
    return Config.from_toml(tmp_path / "site.toml")


def test_the_reference_names_every_key_and_shows_the_real_defaults(tmp_path):
    text = re.sub(r"(?m)^#(?=[\w[])", "", REFERENCE.read_text())
    records = [getattr(config, name) for name in config.__all__]
    for record in (each for each in records if hasattr(each, "model_fields") and each is not OverHttp):
        for key in (field.alias or name for name, field in record.model_fields.items()):
            assert re.search(rf"(?m)^({key} = |\[+(\w+\.)?{key}[\].])", text), key

    examples = {"view_bundle": True, "analyses": True, "queue": {"broker_url", "broker_ca"}}
    examples |= {"listen": {"senders", "tls"}, "destinations": True}
    assert (
        load(tmp_path, text).destinations[0].model_copy(update={"tls": None})
        in Config.from_toml(REFERENCE).destinations
    )
    examples |= {"web": {"senders", "tls"}, "rules": True}
    assert load(tmp_path, text).model_dump(exclude=examples) == Config.from_toml(REFERENCE).model_dump(
        exclude=examples
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("colour = 1", "colour: unknown key"),
        ('device = "gpu"', "device: Input should be 'auto', 'cpu' or 'cuda'"),
        ("[listen]\nprot = 104", "listen.prot: unknown key"),
        ("[listen]\nport = 70000", "listen.port"),
        ("[listen]\nport = true", "listen.port"),
        ('[listen]\nhost = ""', "listen.host"),
        ('[listen]\nae_title = "SEVENTEEN_LETTERS"', "listen.ae_title"),
        ("[listen]\nquiet_seconds = nan", "listen.quiet_seconds"),
        ('[[destinations]]\nname = "pacs"', "destinations[0].ae_title: this key is required"),
        (PACS + 'objects = ["pdf"]', "destinations[0].objects[0]"),
        (PACS + PACS, "destinations[1].name"),
        ('[analyses.effusion]\nmode = "send"', "analyses.effusion: unknown analysis"),
        ('[analyses.pleural_effusion]\nmode = "on"', "analyses.pleural_effusion.mode"),
        ('[queue]\nbroker_url = "amqp://user:secret@localhost"', "queue.broker_url"),
        ('[listen]\nhost = "0.0.0.0"', "list them as [[listen.senders]], or set allow_all_senders"),
        ('[listen]\nhost = "pacs-gw"\nallow_all_senders = "false"', "listen.allow_all_senders"),
        ('[[listen.senders]]\nae_title = "CT"\nnetwork = "10.0.0.*"', "listen.senders[0].network: must be"),
        ('[queue]\nbroker_url = "redis://redis.example.org"', "needs a password"),
        ('[queue]\nbroker_url = "redis://:secret/x@redis.example.org"', "percent-encode"),
        ('[queue]\nbroker_ca = "ca.crt"', "starts with rediss://"),
        (PACS + 'tls.certificate = "a.crt"', "destinations[0].tls: give both"),
        ('analyses.ct_region.mode = "off"\nanalyses.lung_patterns.mode = "send"', "needs ct_region"),
        ('[web]\nhost = "0.0.0.0"', "add [web.tls]"),
        ('[[web.senders]]\nname = "A"\ntoken = "secret"', "web.senders[0].token: must be 16 or more"),
        (
            '[[destinations]]\nname = "a"\ndicomweb_url = "vna.example.org"',
            "destinations[0].dicomweb_url: must",
        ),
        ('[[destinations]]\nname = "a"\nwebhook_url = "http://u:secret@example.org"', "not in the URL"),
        (
            '[[destinations]]\nname = "a"\nwebhook_url = "http://example.org"\nport = 1',
            "destinations[0].port: unknown",
        ),
        ('[[rules]]\nname = "a"\nsenders = ["CT"]', "rules[0]: the rule does nothing"),
        ('[[rules]]\nname = "a"\nanalyses = ["effusion"]', "rules[0].analyses: no 'effusion'"),
        (PACS + '[[rules]]\nname = "a"\ndestinations = ["PACS"]', "no 'PACS'; there are pacs"),
        ("[listen", "not valid TOML"),
    ],
)
def test_a_wrong_key_or_value_gives_one_line_that_names_it(tmp_path, text, named):
    with pytest.raises(OperatorError, match=re.escape(named)) as error:
        load(tmp_path, f'data_dir = "data"\n{text}')
    assert "\n" not in str(error.value)
    assert "secret" not in str(error.value)


def test_the_command_prints_that_line_and_nothing_else(tmp_path):
    (tmp_path / "site.toml").write_text('data_dir = "data"\n[listen]\nprot = 104')
    done = preread("run", "--config", "site.toml", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (2, "preread: site.toml: listen.prot: unknown key\n")


def test_a_file_from_notepad_loads_and_paths_start_beside_it(tmp_path):
    settings = load(tmp_path, '\ufeffdata_dir = "data"\r\n')
    assert settings.data_dir == tmp_path / "data"
    assert settings.listen.host == "127.0.0.1"


def test_an_analysis_sends_by_default_only_once_its_bundle_has_reached_its_floor(tmp_path, reader):
    manifest = reader.bundles["pleural_effusion"].manifest
    settings = load(
        tmp_path,
        'data_dir = "."\n[analyses.pleural_effusion]\nbundle = "."\n[analyses.tuberculosis]\nmode = "off"',
    )
    for auc, mode in ((None, Mode.SHADOW), (0.849, Mode.SHADOW), (0.85, Mode.SEND)):
        figures = {"test": {"auc": {"value": auc, "low": 0, "high": 1, "n": 9}}} if auc else {}
        manifest.model_validate(manifest.model_dump() | {"figures": figures}).write(tmp_path)
        assert settings.modes(settings.bundles()) == {
            "pleural_effusion": mode,
            "sinusitis": Mode.SHADOW,
            "ct_region": Mode.SEND,
            "lung_patterns": Mode.SHADOW,
        }

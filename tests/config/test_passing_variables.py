import pytest

from rsistore.config.keys import HarnessConfig
from rsistore.config.variables import known_variables, passed_variables
from rsistore.errors import BadInput

HARNESS = HarnessConfig("true", env=("A", "B"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_named_variables_pass_and_the_host_wins(tmp_path, encoding):
    (tmp_path / ".env").write_bytes('B="é b"\r\nexport A=file\r\nC=c\r\nBARE\r\n'.encode(encoding))
    environ = {"A": "host", "D": "d"}
    assert passed_variables(tmp_path, HARNESS, environ) == {"A": "host", "B": "é b"}
    assert known_variables(tmp_path, HARNESS, environ) == {"A": "host", "B": "é b", "C": "c", "D": "d"}


def test_a_missing_variable_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"(?s)names B,.*B=… to \.env"):
        passed_variables(tmp_path, HARNESS, {"A": ""})


def test_an_absent_file_or_a_virtual_environment_of_its_name_adds_nothing(tmp_path):
    assert known_variables(tmp_path, HARNESS, {"A": "a"}) == {"A": "a"}
    (tmp_path / ".env").mkdir()
    assert known_variables(tmp_path, HARNESS, {"A": "a"}) == {"A": "a"}

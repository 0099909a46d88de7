"""Chat templates that keep, refuse or drop a system turn, on this machine and on a server."""

import shutil

import pytest
from mock_server import completion, mock_server

from steinerscale.core import Message
from steinerscale.engines import load_tokenizer, open_engine
from steinerscale.engines.base import ModelSource, Request, Sampling

APART = (Message("system", "Be kind."), Message("user", "1?"), Message("assistant", "1"), Message("user", "2?"))
JOINED = (Message("user", "Be kind.\n\n1?"), *APART[2:])
TURN = "<{{ m.role }}>{{ m.content }}"


@pytest.mark.transformers
@pytest.mark.parametrize(
    ("system_turn", "expected"),
    [
        (TURN, APART),
        ("{{ raise_exception('System role not supported') }}", JOINED),
        ("", JOINED),
        ("{% if messages | length == 2 %}" + TURN + "{% endif %}", JOINED),
    ],
)
def test_a_local_model_always_reads_the_system_text(small_model, tmp_path, system_turn, expected):
    from steinerscale.engines.local.hub import model_folder

    folder = model_folder(small_model.id, small_model.commit, weights=False)
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(folder / name, tmp_path)
    (tmp_path / "chat_template.jinja").write_text(
        "{% for m in messages %}{% if m.role == 'system' %}"
        + system_turn
        + "{% else %}"
        + TURN
        + "{% endif %}{% endfor %}"
    )
    rendered = load_tokenizer("vllm", ModelSource(str(tmp_path))).render(APART)
    assert rendered == "".join(f"<{role}>{content}" for role, content in expected)


@pytest.mark.parametrize(
    ("server", "expected"), [("keeps", APART), ("refuses", JOINED), ("drops", JOINED), ("counts nothing", APART)]
)
def test_a_served_model_always_reads_the_system_text(server, expected):
    def script(body):
        read = [each for each in body["messages"] if each["role"] != "system" or server == "keeps"]
        if server == "refuses" and read != body["messages"]:
            return 400, {"error": {"message": "System role not supported"}}
        count = 9 if server == "counts nothing" else sum(2 + len(each["content"].split()) for each in read)
        return completion(usage={"prompt_tokens": count})

    with mock_server(script) as (base_url, seen):
        engine = open_engine("server", ModelSource("mine", options={"base_url": base_url}), longest=100)
        try:
            engine.submit([Request(id, APART, id, Sampling(0, 8)) for id in range(3)])
            results = []
            while len(results) < 3:
                results += engine.poll()
        finally:
            engine.close()
    assert [each.text for each in results] == ["Answer: 4"] * 3
    assert [each.body["messages"] for each in seen[3:]] == [[message._asdict() for message in expected]] * 3

import msgspec
import pytest

from rsistore.gateway.chat import Chat

WINDOW = 200_000
PICTURE = "data:image/png;base64," + "A" * 100_000


def most_tokens(**piece):
    chat = msgspec.convert({"messages": [{"role": "user", "content": [piece]}]}, Chat)
    return chat.most_input_tokens(WINDOW)


def test_a_picture_costs_the_same_whatever_its_bytes():
    assert 50_000 < most_tokens(type="image_url", image_url={"url": PICTURE}) < 51_000


@pytest.mark.parametrize("url", ["data:application/pdf;base64,AAAA", {"url": "data:video/mp4;base64,AAAA"}])
def test_a_document_that_is_sent_as_a_picture_may_fill_the_window(url):
    assert most_tokens(type="image_url", image_url=url) > WINDOW


def test_text_counts_in_a_piece_that_also_holds_a_picture():
    assert most_tokens(type="text", text="a " * 75_000, image_url=PICTURE) > 150_000

import os

import pytest

from actors import Budget, ContextOverflow
from tests.history.prompts import prompt_of
from tests.support import A, U, texts, words
from tests.support.examples import load


async def test_retrieved_text_is_sent_and_not_stored(chats, cid):
    async def search(question):
        return ["passage"]

    async def complete(prompt):
        return prompt[-1]["content"].upper()

    await load("docs/guides/context.md", "Set a budget, and add retrieved text").ask(
        chats, "ann", cid, "q", search, complete, words
    )
    assert texts(await chats.get("ann", cid)) == ["q", "PASSAGE\n\nQ"]


@pytest.mark.skipif(not os.getenv("ACTORS_TEST_TOKENIZER"), reason="it downloads a tokenizer")
@pytest.mark.parametrize("turns", [0, 1, 30])
def test_the_estimate_is_not_below_a_real_chat_templates_count(turns):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct").compile()

    def count(text):
        return len(tokenizer.encode(text).ids)

    history = [U("\n Über 12345 🙂?"), *[A(" def f():\n\tpass\n")] * turns]
    sent = prompt_of(history, system="Be brief.")
    template = "".join(f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in sent)
    true_count = count(template + "<|im_start|>assistant\n")
    with pytest.raises(ContextOverflow):
        prompt_of(history, system="Be brief.", budget=Budget(true_count - 1, count))

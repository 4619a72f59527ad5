"""Each way in which a real SDK gives a stream, and what the same SDK makes of it by itself."""

from contextlib import asynccontextmanager
from functools import cache

import anthropic
import httpx
import openai
from google import genai

from tests.history.providers import PROVIDERS

MODEL = {"model": "scripted"}


class WithHelper:
    def entered(self, prompt, **options):
        """A helper that its caller has entered, so that `relay` gets the helper's own events."""
        return self.helper(prompt, **options).__aenter__()


class Chat(WithHelper):
    format = "openai-chat"

    def __init__(self, url):
        self.client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)

    def raw(self, prompt, **options):
        create = self.client.chat.completions.create
        return create(**MODEL | options, messages=prompt, stream=True)

    def helper(self, prompt, **options):
        return self.client.chat.completions.stream(**MODEL | options, messages=prompt)

    async def unstreamed(self, prompt):
        completion = await self.client.chat.completions.create(**MODEL, messages=prompt)
        return [completion.choices[0].message]

    async def accumulated(self, prompt):
        async with self.helper(prompt) as stream:
            await stream.until_done()
            # `get_final_completion` refuses an answer that met the token limit.
            return [stream.current_completion_snapshot.choices[0].message]

    async def aclose(self):
        await self.client.close()


class Responses(Chat):
    format = "openai-responses"

    def raw(self, prompt, **options):
        return self.client.responses.create(**MODEL | options, input=prompt, stream=True)

    def helper(self, prompt, **options):
        return self.client.responses.stream(**MODEL | options, input=prompt)

    async def unstreamed(self, prompt):
        return (await self.client.responses.create(**MODEL, input=prompt)).output

    async def accumulated(self, prompt):
        async with self.helper(prompt) as stream:
            return (await stream.get_final_response()).output


class Anthropic(WithHelper):
    format = "anthropic"
    options = MODEL | {"max_tokens": 100}

    def __init__(self, url):
        self.client = anthropic.AsyncAnthropic(base_url=url, api_key="none", max_retries=0)

    def raw(self, prompt, **options):
        return self.client.messages.create(**self.options | options, messages=prompt, stream=True)

    def helper(self, prompt, **options):
        return self.client.messages.stream(**self.options | options, messages=prompt)

    def beta_helper(self, prompt):
        return self.client.beta.messages.stream(**self.options, messages=prompt)

    def beta_entered(self, prompt):
        return self.beta_helper(prompt).__aenter__()

    async def unstreamed(self, prompt):
        return [await self.client.messages.create(**self.options, messages=prompt)]

    async def accumulated(self, prompt):
        async with self.helper(prompt) as stream:
            return [await stream.get_final_message()]

    async def aclose(self):
        await self.client.close()


class Gemini:
    format = "gemini"

    def __init__(self, url):
        trust = {"verify": _certificates()}
        options = {"base_url": url, "client_args": trust, "async_client_args": trust}
        self.client = genai.Client(api_key="none", vertexai=False, http_options=options)

    def raw(self, prompt, **options):
        return self.client.aio.models.generate_content_stream(**MODEL, contents=prompt, **options)

    async def unstreamed(self, prompt):
        response = await self.client.aio.models.generate_content(**MODEL, contents=prompt)
        return [response.candidates[0].content]

    async def aclose(self):
        await self.client.aio.aclose()
        self.client.close()


_certificates = cache(httpx.create_ssl_context)  # loading them for each client is slow
SDKS = {sdk.format: sdk for sdk in (Chat, Responses, Anthropic, Gemini)}
WAYS = [
    f"{format}:{way}"
    for format, sdk in SDKS.items()
    for way in ("raw", "helper", "entered", "beta_helper", "beta_entered")
    if hasattr(sdk, way)
]


@asynccontextmanager
async def opened(name, url):
    """An SDK whose `stream(turn)` asks in one of the `WAYS`."""
    format, _, way = name.partition(":")
    sdk = SDKS[format](url)
    ask = getattr(sdk, way or "raw")
    sdk.stream = lambda turn, **options: ask(turn.prompt(format=format), **options)
    try:
        yield sdk
    finally:
        await sdk.aclose()


def check_prompts(turn):
    for provider in PROVIDERS:
        prompt = turn.prompt(format=provider.format)
        provider.check([_as_typed(message) for message in prompt])


def _as_typed(message):
    """A Chat server takes back the fields that it sent, though the SDK's types lack some."""
    typed = {key: message[key] for key in message.keys() - {"annotations", "reasoning"}}
    return typed | {"content": "(a clip)"} if typed.pop("audio", None) else typed

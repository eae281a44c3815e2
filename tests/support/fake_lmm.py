"""A stand-in for a hosted LMM that speaks Gemini's, Anthropic's, OpenAI's and Bedrock's protocols over real HTTP."""

import json
import threading
import time
from base64 import b64decode, urlsafe_b64decode
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image

from tests.support.server import http_server


@dataclass
class Seen:
    provider: str
    path: str
    headers: dict
    body: dict
    parts: list
    """Text as str and images as bytes, in order."""
    schema: dict | None
    at: float

    @property
    def images(self):
        return [part for part in self.parts if isinstance(part, bytes)]

    @property
    def text(self):
        return "\n".join(part for part in self.parts if isinstance(part, str))


@dataclass
class Say:
    text: str
    ending: str = "stop"
    """Or `length` or `blocked`."""
    input_tokens: int = 1500
    cache_write_tokens: int = 0
    """Those of the input tokens, in OpenAI's protocol."""


@dataclass
class Fault:
    kind: str
    """`busy`, `broken`, `bad key`, `no quota`, `no model` or `rejected`."""
    retry_after: float | None = None
    message: str | None = None


def answer(label, confidence=0.9, reasoning="It looks like one."):
    return Say(json.dumps({"answer": label, "confidence": confidence, "reasoning": reasoning}))


class FakeLmm:
    def __init__(self):
        self.url = None
        self.seen = []
        self.respond = lambda seen: Fault("broken")
        self.in_flight = self.most_in_flight = 0
        self._lock = threading.Lock()

    @contextmanager
    def serving(self):
        with http_server(self._handle) as self.url:
            yield self

    def _handle(self, request, raw):
        provider = next(name for word, name in ROUTES.items() if word in request.path)
        body = json.loads(raw)
        headers = {name.lower(): value for name, value in request.headers.items()}
        seen = Seen(provider, request.path, headers, body, *READERS[provider](body), time.monotonic())
        with self._lock:
            self.seen.append(seen)
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        reply = self.respond(seen)
        with self._lock:
            self.in_flight -= 1
        headers = {"Content-Type": "application/json"}
        if isinstance(reply, Say):
            return 200, headers, json.dumps(WRITERS[provider](reply)).encode()
        if reply.retry_after and provider != "gemini":
            headers["Retry-After"] = reply.retry_after
        status, error = _error(provider, reply)
        if provider == "bedrock":
            headers["x-amzn-ErrorType"] = ERRORS[reply.kind][provider][1]
        return status, headers, json.dumps(error).encode()


class Gallery:
    """Recognises image files after they have been resized and re-encoded."""

    def __init__(self, files):
        self._sketches = np.array([self._sketch(file) for file in files])

    def index(self, file):
        return int(((self._sketches - self._sketch(file)) ** 2).sum(axis=1).argmin())

    @staticmethod
    def is_reddish(file):
        red, _, blue = Gallery._sketch(file).reshape(-1, 3).sum(axis=0)
        return red - blue > 1500

    @staticmethod
    def is_dark(file):
        return np.median(Gallery._sketch(file)) < 100

    @staticmethod
    def _sketch(file):
        return np.asarray(Image.open(BytesIO(file)).convert("RGB").resize((12, 12)), dtype=np.float32).ravel()


def _read_gemini(body):
    parts = [p.get("text") or urlsafe_b64decode(p["inlineData"]["data"]) for p in body["contents"][0]["parts"]]
    return parts, body["generationConfig"].get("responseJsonSchema")


def _read_anthropic(body):
    parts = [p.get("text") or b64decode(p["source"]["data"]) for p in body["messages"][-1]["content"]]
    return parts, body.get("output_config", {}).get("format", {}).get("schema")


def _read_openai(body):
    content = body["messages"][-1]["content"]
    parts = [p.get("text") or b64decode(p["image_url"]["url"].partition(",")[2]) for p in content]
    return parts, body.get("response_format", {}).get("json_schema", {}).get("schema")


def _read_bedrock(body):
    parts = [p.get("text") or b64decode(p["image"]["source"]["bytes"]) for p in body["messages"][-1]["content"]]
    form = body.get("outputConfig", {}).get("textFormat")
    return parts, form and json.loads(form["structure"]["jsonSchema"]["schema"])


def _write_gemini(say):
    usage = {"usageMetadata": {"promptTokenCount": say.input_tokens, "candidatesTokenCount": 40}}
    if say.ending == "blocked":
        return {"promptFeedback": {"blockReason": "SAFETY"}, **usage}
    ending = {"stop": "STOP", "length": "MAX_TOKENS"}[say.ending]
    return {
        "candidates": [{"content": {"role": "model", "parts": [{"text": say.text}]}, "finishReason": ending}],
        **usage,
    }


def _write_anthropic(say):
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-haiku-5-5",
        "content": [{"type": "text", "text": say.text}],
        "stop_reason": {"stop": "end_turn", "length": "max_tokens", "blocked": "refusal"}[say.ending],
        "usage": {"input_tokens": say.input_tokens, "output_tokens": 40},
    }


def _write_openai(say):
    message = {"content": None, "refusal": "I can't help."} if say.ending == "blocked" else {"content": say.text}
    ending = "length" if say.ending == "length" else "stop"
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1798000000,
        "model": "served-model",
        "choices": [{"index": 0, "message": {"role": "assistant", **message}, "finish_reason": ending}],
        "usage": {
            "prompt_tokens": say.input_tokens,
            "prompt_tokens_details": {"cached_tokens": 0, "cache_write_tokens": say.cache_write_tokens},
            "completion_tokens": 40,
            "total_tokens": say.input_tokens + 40,
        },
    }


def _write_bedrock(say):
    return {
        "output": {"message": {"role": "assistant", "content": [{"text": say.text}]}},
        "stopReason": {"stop": "end_turn", "length": "max_tokens", "blocked": "content_filtered"}[say.ending],
        "usage": {"inputTokens": say.input_tokens, "outputTokens": 40, "totalTokens": say.input_tokens + 40},
    }


def _error(provider, fault):
    status, code, message = ERRORS[fault.kind][provider]
    message = fault.message or message
    if provider == "bedrock":
        return status, {"message": message}
    if provider == "anthropic":
        return status, {"type": "error", "error": {"type": code, "message": message}}
    if provider == "openai":
        return status, {"error": {"type": code, "code": code, "message": message}}
    rpc = "type.googleapis.com/google.rpc."
    details = {
        "bad key": [{"@type": rpc + "ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}],
        "no quota": [
            {
                "@type": rpc + "QuotaFailure",
                "violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel-FreeTier"}],
            }
        ],
    }.get(fault.kind, [])
    if fault.retry_after:
        details = [*details, {"@type": rpc + "RetryInfo", "retryDelay": f"{fault.retry_after}s"}]
    return status, {"error": {"code": status, "status": code, "message": message, "details": details}}


ROUTES = {"generateContent": "gemini", "/chat/": "openai", "/converse": "bedrock", "/messages": "anthropic"}
READERS = {"gemini": _read_gemini, "anthropic": _read_anthropic, "openai": _read_openai, "bedrock": _read_bedrock}
WRITERS = {"gemini": _write_gemini, "anthropic": _write_anthropic, "openai": _write_openai, "bedrock": _write_bedrock}
ERRORS = {
    "busy": {
        "bedrock": (429, "ThrottlingException", "Too many requests."),
        "gemini": (429, "RESOURCE_EXHAUSTED", "Resource has been exhausted."),
        "anthropic": (429, "rate_limit_error", "Too many requests."),
        "openai": (429, "rate_limit_exceeded", "Too many requests."),
    },
    "broken": {
        "bedrock": (500, "InternalServerException", "Internal error."),
        "gemini": (500, "INTERNAL", "Internal error."),
        "anthropic": (500, "api_error", "Internal error."),
        "openai": (500, "server_error", "Internal error."),
    },
    "bad key": {
        "bedrock": (403, "UnrecognizedClientException", "The security token included in the request is invalid."),
        "gemini": (400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key."),
        "anthropic": (401, "authentication_error", "invalid x-api-key"),
        "openai": (401, "invalid_api_key", "Incorrect API key provided."),
    },
    "no quota": {
        "bedrock": (400, "ServiceQuotaExceededException", "The service quota is exceeded."),
        "gemini": (429, "RESOURCE_EXHAUSTED", "You exceeded your current quota."),
        "anthropic": (400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API."),
        "openai": (429, "insufficient_quota", "You exceeded your current quota."),
    },
    "no model": {
        "bedrock": (404, "ResourceNotFoundException", "The model does not exist."),
        "gemini": (404, "NOT_FOUND", "models/x is not found for API version v1beta."),
        "anthropic": (404, "not_found_error", "model: x"),
        "openai": (404, "model_not_found", "The model does not exist."),
    },
    "rejected": {
        "bedrock": (400, "ValidationException", "The request is not valid."),
        "gemini": (400, "INVALID_ARGUMENT", "Request contains an invalid argument."),
        "anthropic": (400, "invalid_request_error", "The request is not valid."),
        "openai": (400, "invalid_request_error", "The request is not valid."),
    },
}

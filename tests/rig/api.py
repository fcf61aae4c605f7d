"""A stand-in for the Messages API, on loopback. Its replies are scripted; no model is involved."""

import json
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    text: str = ""
    tool: str = ""
    input: dict = field(default_factory=dict)
    delay: float = 0
    gate: threading.Event | None = None  # the reply is held back until this is set
    pace: float = 0  # seconds for each line of the text, instead of all at once
    input_tokens: int = 100
    status: int = 200
    error: str = "api_error"
    headers: dict = field(default_factory=dict)
    page: str = ""  # sent as HTML in place of a message, as by a proxy
    stop_reason: str = ""


def say(text, **options):
    return Reply(text=text, **options)


def call(tool, **tool_input):
    return Reply(tool=tool, input=tool_input)


def refuse(status, error, text, **headers):
    return Reply(text, status=status, error=error, headers=headers)


def usage_limit(resets_at, claim="five_hour"):
    prefix = "anthropic-ratelimit-unified-"
    headers = {"status": "rejected", "reset": str(int(resets_at)), "representative-claim": claim}
    return refuse(429, "rate_limit_error", "Limit", **{prefix + k: v for k, v in headers.items()})


def paid_by_credits(reply, resets_at):
    """The reply as it comes past the plan's limit, for an account with usage credits."""
    reset = str(int(resets_at))
    figures = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
    figures |= {"overage-status": "allowed", "5h-utilization": "1.0", "5h-reset": reset}
    return replace(
        reply, headers={f"anthropic-ratelimit-unified-{k}": v for k, v in figures.items()}
    )


@dataclass
class Request:
    body: dict
    size: int
    received_at: float = field(default_factory=time.time)
    answered_at: float | None = None

    @property
    def blocks(self):
        """What the user's side has added since the model last spoke."""
        blocks = []
        for message in self.body["messages"]:
            content = message["content"]
            if message["role"] == "assistant":
                blocks = []
            elif message["role"] == "user":
                blocks += (
                    [{"type": "text", "text": content}] if isinstance(content, str) else content
                )
        return blocks

    @property
    def texts(self):
        return [block["text"] for block in self.blocks if block["type"] == "text"]

    @property
    def prompt(self):
        own = [text for text in self.texts if not text.startswith("<system-reminder>")]
        return own[-1] if own else ""

    @property
    def tool_results(self):
        return [json.dumps(b["content"]) for b in self.blocks if b["type"] == "tool_result"]

    @property
    def is_compaction(self):
        return any("detailed summary" in text for text in self.texts)

    @property
    def system(self):
        return json.dumps(self.body.get("system"))

    def mentions(self, text):
        return json.dumps(text)[1:-1] in json.dumps(self.body["messages"])

    def offers(self, tool):
        return any(each["name"] == tool for each in self.body["tools"])


class StandInApi(ThreadingHTTPServer):
    """Answers each turn from `replies`, in order, and from `default` when they run out."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = []
        self.default = lambda request: say("done")
        self.compaction = say("<summary>What happened so far.</summary>")
        self.judge = lambda request: say('{"ok": true, "reason": "met"}')  # of a /goal
        self.classifier = lambda request: classify(request, block=False)  # of auto mode
        self.requests = []
        self.compactions = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed in mid-request all the time here."""

    @property
    def prompts(self):
        return [request.prompt for request in self.requests if not request.tool_results]

    def reply_to(self, request):
        if not request.body.get("tools"):
            return self._reply_to_side_call(request)
        if request.is_compaction:
            self.compactions.append(request)
            return self.compaction
        reply = self.replies.pop(0) if self.replies else self.default(request)
        self.requests.append(request)
        return reply

    def _reply_to_side_call(self, request):
        if "stop-condition hook" in request.system:
            return self.judge(request)
        if "security monitor" in request.system:
            return self.classifier(request)
        return say("{}", input_tokens=0)  # such as the one for the session's title


def classify(request, block):
    """What auto mode's classifier says, in whichever form the request asks for."""
    if "<severity>" in request.system:
        return say(f"<severity>{100 if block else 0}</severity>")
    return say("<block>yes</block><reason>too risky</reason>" if block else "<block>no</block>")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.respond(404, ["{}"])

    do_HEAD = do_CONNECT = do_GET  # as the proxy for every other host, it lets nothing out

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        if self.path.partition("?")[0] != "/v1/messages":
            self.respond(404, ["{}"])
            return
        request = Request(json.loads(raw), len(raw))
        reply = self.server.reply_to(request)
        self.server.closing.wait(reply.delay)
        if reply.gate:
            reply.gate.wait(120)
        if reply.page:
            self.respond(200, [reply.page], {"content-type": "text/html"})
        elif reply.status == 200 and not request.body.get("stream"):
            whole = json.dumps(message(reply, request.body["model"]))
            self.respond(200, [whole], {"content-type": "application/json", **reply.headers})
        elif reply.status == 200:
            stream = [
                f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"
                for event in events(reply, request.body["model"])
            ]
            headers = {"content-type": "text/event-stream", **reply.headers}
            self.respond(200, stream if reply.pace else ["".join(stream)], headers, reply.pace)
        else:
            error = {"type": "error", "error": {"type": reply.error, "message": reply.text}}
            headers = {"content-type": "application/json", **reply.headers}
            self.respond(reply.status, [json.dumps(error)], headers)
        request.answered_at = time.time()

    def respond(self, status, pieces, headers=None, pace=0):
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"content-length": sum(map(len, pieces)), **(headers or {})}.items():
                self.send_header(name, value)
            self.end_headers()
            for piece in pieces if self.command != "HEAD" else []:
                self.wfile.write(piece.encode())
                time.sleep(pace)


def message(reply, model):
    unique = uuid.uuid4().hex
    content = [{"type": "text", "text": reply.text}] if reply.text or not reply.tool else []
    if reply.tool:
        call = {"id": f"toolu_{unique}", "name": reply.tool, "input": reply.input}
        content.append({"type": "tool_use", **call})
    return {
        "id": f"msg_{unique}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": reply.stop_reason or ("tool_use" if reply.tool else "end_turn"),
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": 20},
    }


def events(reply, model):
    """The message, as a stream."""
    whole = message(reply, model)
    usage = whole["usage"] | {"output_tokens": 1}
    start = whole | {"content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "tool_use":
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(reply.input)}]
        else:
            empty = block | {"text": ""}
            lines = reply.text.splitlines(keepends=True)
            deltas = [{"type": "text_delta", "text": line} for line in lines]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": whole["stop_reason"]}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def look_around():
    """A harmless call. Older releases find a single exchange too little to compact."""
    return call("Read", file_path="nothing")


def answer_loops(api, cron="0 0 1 1 *"):
    """By default the loop that is scheduled does not fire during a test."""

    def reply(request):
        if request.prompt.startswith("# /loop"):
            return call("CronCreate", cron=cron, prompt="tick", recurring=True)
        return say("tock" if request.prompt == "tick" else "scheduled")

    api.default = reply


def loops_started(api):
    return sum(prompt.startswith("# /loop") for prompt in api.prompts)

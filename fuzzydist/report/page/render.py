"""The HTML file that holds a page's data with its styles and scripts."""

import base64
import hashlib
import json
from importlib.resources import files

from fuzzydist.report.reasons import Json

# A page's scripts are joined in this order, and share one scope.
_VIEWS = ("teach", "check", "tagged", "unsure", "overlaps", "groups", "suspects", "failures", "accuracy", "corrections")
_SCRIPTS = {
    "review": (
        *("elements", "files", "server", "cards", "record", "download", "names", "labelling", "filters", "galleries"),
        *("question", "sentences", "scores", "dialog", *(f"views/{name}" for name in _VIEWS), "main"),
    ),
    "audit": ("elements", "files", "question", "audit"),
    "diff": (),
    "inspect": (),
}
_STYLES = {
    "review": ("base", "frame", "galleries", "tables", "dialog", "question", "teach", "small-screens"),
    "audit": ("base", "question", "audit"),
    "diff": ("base", "diff"),
    "inspect": ("base", "diff"),
}


def is_page(file: str) -> bool:
    return file.lower().endswith((".html", ".htm"))


def render_page(kind: str, data: Json) -> bytes:
    """`kind` is "review", "audit", "diff" or "inspect"."""
    from jinja2 import Environment, FunctionLoader, StrictUndefined

    style, script = "\n".join(_asset(f"styles/{name}.css") for name in _STYLES[kind]), page_script(kind)
    sources = "img-src data: 'self'; connect-src 'self'" if "served" in data else "img-src data:"
    environment = Environment(loader=FunctionLoader(_asset), autoescape=True, undefined=StrictUndefined)
    page = environment.get_template(f"{kind}.html").render(
        data=data,
        # Without "<", no name can end the script element or open a comment in it.
        json=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=style,
        script=script,
        policy=f"default-src 'none'; {sources}; style-src {_csp_hash(style)}; script-src {_csp_hash(script)}",
    )
    return page.encode()


def page_script(kind: str) -> str:
    return "\n".join(_asset(f"{name}.js") for name in _SCRIPTS[kind])


def _asset(name: str) -> str:
    return files("fuzzydist.report.page").joinpath(f"assets/{name}").read_text(encoding="utf-8")


def _csp_hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

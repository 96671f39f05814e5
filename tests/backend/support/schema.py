"""Holds answers to docs/openapi.json. A fuzzer mostly gets refusals; the other tests get every sort of success."""

import functools
import json
import re

import jsonschema_rs

from .processes import ROOT

COMMITTED = ROOT / "docs/openapi.json"


@functools.cache
def _document():
    return json.loads(COMMITTED.read_text())


@functools.cache
def _validator(template, method):
    schema = _document()["paths"][template][method]["responses"]["200"]["content"]["application/json"]["schema"]
    return jsonschema_rs.Draft202012Validator(schema | {"components": _document()["components"]})


def check_answer(method, path, body):
    path = path.partition("?")[0]
    [template] = [each for each in _document()["paths"] if re.fullmatch(re.sub(r"{\w+}", "[^/]+", each), path)]
    _validator(template, method.lower()).validate(body)

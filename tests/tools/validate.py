"""usage: validate.py SCHEMA FILE...

Each file must be exactly one strict JSON report, or one a line if its name ends in .jsonl.
"""
import json
import sys

import jsonschema


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


def refuse_repeats(pairs):
    if len(dict(pairs)) != len(pairs):
        raise ValueError(f"a key is repeated among {[key for key, _ in pairs]}")
    return dict(pairs)


def main(schema_path, *paths):
    with open(schema_path, encoding="utf-8") as file:
        validator = jsonschema.Draft202012Validator(json.load(file))
    for path in paths:
        with open(path, encoding="utf-8") as file:
            texts = list(file) if path.endswith(".jsonl") else [file.read()]
        for text in texts:
            report = json.loads(
                text, parse_constant=refuse_constant, object_pairs_hook=refuse_repeats
            )
            validator.validate(report)
            ids = [row["id"] for row in report["results"]]
            if len(set(ids)) != len(ids):
                raise ValueError(f"{path}: an id is repeated")


main(*sys.argv[1:])

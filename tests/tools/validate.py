"""usage: validate.py SCHEMA FILE...

Each file must be exactly one strict JSON report, or one a line if its name ends in .jsonl.
"""
import functools
import json
import sys

import jsonschema


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


def refuse_repeats(pairs):
    if len(dict(pairs)) != len(pairs):
        raise ValueError(f"a key is repeated among {[key for key, _ in pairs]}")
    return dict(pairs)


@functools.cache
def validator_of(schema_path):
    with open(schema_path, encoding="utf-8") as file:
        return jsonschema.Draft202012Validator(json.load(file))


def problem_of(schema_path, path):
    """What is wrong with the file, or None."""
    try:
        with open(path, encoding="utf-8") as file:
            texts = list(file) if str(path).endswith(".jsonl") else [file.read()]
        for text in texts:
            report = json.loads(
                text, parse_constant=refuse_constant, object_pairs_hook=refuse_repeats
            )
            validator_of(schema_path).validate(report)
            ids = [row["id"] for row in report["results"]]
            if len(set(ids)) != len(ids):
                raise ValueError("an id is repeated")
    except jsonschema.ValidationError as error:
        return f"{path}: at {list(error.absolute_path)}: {error.message[:1000]}"
    except (OSError, ValueError) as error:
        return f"{path}: {error}"
    return None


if __name__ == "__main__":
    sys.exit("\n".join(filter(None, (problem_of(sys.argv[1], path) for path in sys.argv[2:]))) or 0)

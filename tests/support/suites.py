import json

from tests.support.wire import TOOLS, user


def case(case_id, prompt, *hosts, **fields):
    calls = [{"name": "ping", "arguments": {"host": host}} for host in hosts]
    return {"id": case_id, "messages": [user(prompt)], "tools": TOOLS, "gold": {"calls": calls}, **fields}


def write_lines(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path

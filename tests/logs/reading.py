"""The product's reader, on logs that a test holds in memory."""

import io

from llm_health.files import Walk
from llm_health.kinds.controllers import controller_table
from llm_health.logs.diagnosis import diagnose
from llm_health.logs.lines import read_lines
from llm_health.logs.reader import LogReader, origin_of
from tests.logs.samples import START

NOW = START + 3600


def read(*files):
    logs = LogReader(NOW)
    for number, content in enumerate(files):
        stream = io.BufferedReader(io.BytesIO(content if isinstance(content, bytes) else content.encode()))
        for file in Walk(f"{number}.log").files(stream):
            logs.read(read_lines(file.stream), origin_of(file.name))
    return diagnose(logs, controller_table().values())

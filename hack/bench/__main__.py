import os
import platform
import sys

from hack.bench import capture, churn, fleet, latency, logs, replicas, takeover, tenants
from hack.show import heading, perform, say

PARTS = {
    part.__name__.rpartition(".")[2]: part.run
    for part in (fleet, replicas, tenants, latency, takeover, churn, logs, capture)
}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"no part is named {', '.join(unknown)}; choose from {', '.join(PARTS)}")
say(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", indent=0)
for name in sys.argv[1:] or PARTS:
    heading(name)
    perform(PARTS[name])
